package controlplane

import (
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS has no parent-death signal, so leftovers wait for Reap.
func dieWithParent() *syscall.SysProcAttr { return nil }

// startOf tells a live process from any other that has had its id.
func startOf(pid int) (string, bool) {
	const zombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(info.Proc.P_pid) != pid || info.Proc.P_stat == zombie {
		return "", false
	}
	return fmt.Sprintf("%d.%06d", info.Proc.P_starttime.Sec, info.Proc.P_starttime.Usec), true
}
