//go:build unix

package proc

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// A group is a process group. Signalling one that has ended does nothing.
type group int

func newGroup(leader *os.Process) group { return group(leader.Pid) }

func (g group) terminate() { _ = syscall.Kill(-int(g), syscall.SIGTERM) }
func (g group) kill()      { _ = syscall.Kill(-int(g), syscall.SIGKILL) }
func (group) release()     {}

// guardAfter spares brief commands the cost of a guard.
const guardAfter = 100 * time.Millisecond

// guardScript ends its group when its input does, which is when this process dies.
const guardScript = `trap "" TERM; read _; kill -s TERM -- "-$1"; sleep 1; kill -s KILL -- "-$1"`

// guard puts a shell in the group, to end it should this process be killed
// outright. Dismiss must follow the group's end.
func (g group) guard() (dismiss func()) {
	over, gone := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(guardAfter, func() {
		defer close(gone)
		sh := exec.Command("/bin/sh", "-c", guardScript, "toolfab-guard", strconv.Itoa(int(g)))
		sh.Env, sh.Dir, sh.SysProcAttr = []string{"PATH=/usr/bin:/bin"}, "/", &syscall.SysProcAttr{Setpgid: true, Pgid: int(g)}
		if _, err := sh.StdinPipe(); err != nil || sh.Start() != nil {
			return // the group has ended, or the system has no shell
		}
		<-over
		_, _ = sh.Process.Kill(), sh.Wait()
	})
	return func() {
		close(over)
		if !timer.Stop() {
			<-gone
		}
	}
}
