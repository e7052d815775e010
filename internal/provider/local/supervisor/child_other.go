//go:build !linux

package supervisor

import "syscall"

// tiedToParent is empty, as only Linux can end a child with a parent that is killed.
func tiedToParent() *syscall.SysProcAttr { return nil }
