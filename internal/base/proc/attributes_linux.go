package proc

import "syscall"

// Pdeathsig ends the child if this process is killed before its group has a guard.
func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
