package proc

import (
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

func groupAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

// A group is a job object. If none could be made, only the leader is killed.
type group = *job

type job struct {
	mu     sync.Mutex
	handle windows.Handle
	leader *os.Process
}

func newGroup(leader *os.Process) group {
	g := &job{leader: leader}
	handle, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return g
	}
	g.handle = handle
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
	_, _ = windows.SetInformationJobObject(handle, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	_ = leader.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(handle, windows.Handle(process)) })
	return g
}

func (g *job) terminate() { g.kill() }

func (g *job) kill() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handle != 0 {
		_ = windows.TerminateJobObject(g.handle, 1)
	}
	_ = g.leader.Kill()
}

func (g *job) release() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.handle != 0 {
		_ = windows.CloseHandle(g.handle)
		g.handle = 0
	}
}

// guard has nothing to do, as a job ends with the last handle to it.
func (*job) guard() (dismiss func()) { return func() {} }
