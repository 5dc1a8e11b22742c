//go:build unix

package proc

import (
	"os"
	"syscall"
)

// A group is a process group. Signalling one that has ended does nothing.
type group int

func newGroup(leader *os.Process) group { return group(leader.Pid) }

func (g group) terminate() { _ = syscall.Kill(-int(g), syscall.SIGTERM) }
func (g group) kill()      { _ = syscall.Kill(-int(g), syscall.SIGKILL) }
func (group) release()     {}
