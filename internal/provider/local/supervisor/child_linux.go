package supervisor

import "syscall"

// tiedToParent has the kernel end a child when the supervisor is killed.
func tiedToParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
