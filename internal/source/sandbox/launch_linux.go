package sandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// keeperName is the name under which this executable is a sandbox's first process.
	keeperName = "toolfab-sandbox"
	setupTime  = 30 * time.Second

	needNamespaces = "it needs user namespaces, which a container's profile, user.max_user_namespaces or AppArmor may forbid: allow them, or remove the key"
)

// A plan is what the keeper is to do. It answers with the proxy's listener, or with the text of an error.
type plan struct {
	Mounts []mount
	// Program is empty for a trial.
	Program, Dir string
	Env          []string
}

func (s *Sandbox) try() error {
	if info, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(info.Settings, func(b debug.BuildSetting) bool {
		return b.Key == "-buildmode" && b.Value != "exe" && b.Value != "pie"
	}) {
		return errors.New("it runs a copy of this program, which is built as a library: run the service on a toolfab worker")
	}
	v, err := newView(s.spec)
	if err != nil {
		return err
	}
	mounts, err := v.mounts("/", "")
	if err != nil {
		return err
	}
	for _, m := range mounts {
		if m.Kind == folder && m.Write {
			s.Frozen = append(s.Frozen, m.Path)
		}
	}
	cmd := &exec.Cmd{Stderr: io.Discard}
	release, err := s.start(cmd, plan{Mounts: mounts})
	if err != nil {
		return err
	}
	release()
	_ = cmd.Wait() // it has answered
	return nil
}

func (s *Sandbox) launch(cmd *exec.Cmd) (release func(), err error) {
	v, err := newView(s.spec)
	if err != nil {
		return nil, err
	}
	withheld := v.addProgram(cmd.Path, cmd.Env, 0)
	if len(cmd.Args) > 1 && slices.Contains(s.words, cmd.Args[1]) {
		v.addScript(cmd.Dir, cmd.Args[1])
	}
	mounts, err := v.mounts(cmd.Dir, s.cache(cmd.Env))
	if err != nil {
		return nil, err
	}
	release, err = s.start(cmd, plan{mounts, cmd.Path, cmd.Dir, environment(cmd.Env)})
	if err != nil && withheld != nil {
		err = fmt.Errorf("%w (%w)", err, withheld)
	}
	return release, err
}

// start runs the keeper in the command's place, and serves its proxy until release.
func (s *Sandbox) start(cmd *exec.Cmd, p plan) (release func(), err error) {
	control, far, err := socketPair()
	if err != nil {
		return nil, err
	}
	stderr := &lockedWriter{w: cmd.Stderr}
	// The program's environment goes in the plan: LD_PRELOAD must not reach the keeper.
	cmd.Path, cmd.Args, cmd.Env, cmd.Dir = "/proc/self/exe", append([]string{keeperName}, cmd.Args...), []string{"GOMAXPROCS=1"}, "/"
	cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = stderr, []*os.File{far}, namespaces()
	err = cmd.Start()
	far.Close()
	if err != nil {
		control.Close()
		return nil, fmt.Errorf("%s (%w)", needNamespaces, err)
	}
	listener, err := instruct(control, p)
	if err != nil {
		control.Close()
		_, _ = cmd.Process.Kill(), cmd.Wait()
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { newProxy(s.hosts, stderr).serve(ctx, listener) })
	return func() {
		control.Close()
		cancel()
		serving.Wait()
	}, nil
}

func namespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Setpgid:     true,
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP},
	}
}

func socketPair() (near *net.UnixConn, far *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	file, far := os.NewFile(uintptr(fds[0]), "control"), os.NewFile(uintptr(fds[1]), "control")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, nil, errors.Join(err, far.Close())
	}
	return conn.(*net.UnixConn), far, nil
}

// instruct sends the plan, and waits until the program runs.
func instruct(control *net.UnixConn, p plan) (net.Listener, error) {
	if err := errors.Join(control.SetDeadline(time.Now().Add(setupTime)), json.NewEncoder(control).Encode(p)); err != nil {
		return nil, fmt.Errorf("its first process took no instructions: %w", err)
	}
	text, rights := make([]byte, 4096), make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := control.ReadMsgUnix(text, rights)
	if err != nil {
		return nil, fmt.Errorf("its first process gave no answer: %w", err)
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) != 1 {
		return nil, errors.New(string(text[:n]))
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "proxy")
	defer file.Close()
	return net.FileListener(file)
}

// A lockedWriter lets the proxy and the program share a stream.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
