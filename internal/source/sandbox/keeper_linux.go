package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// The keeper takes over before main, so that it works in any program that links
// this package. Package initialisation also holds it to one thread, which
// matters: capabilities and filters belong to a thread, and pass to its children.
func init() {
	if len(os.Args) > 0 && os.Args[0] == keeperName && os.Getpid() == 1 {
		syscall.Exit(keep())
	}
}

// keep is the sandbox's first process. When it ends, the kernel ends all the others.
func keep() (status int) {
	const controlFD = 3
	control := os.NewFile(controlFD, "control")
	terminate := make(chan os.Signal, 1)
	signal.Notify(terminate, unix.SIGTERM)
	listener, program, err := setUp(control)
	if err != nil {
		fmt.Fprint(control, err)
		return 1
	}
	err = unix.Sendmsg(controlFD, []byte{0}, unix.UnixRights(int(listener.Fd())), nil, 0)
	if errors.Join(err, listener.Close()) != nil || program == 0 {
		return 1
	}
	// Only the program holds its pipes, so that each side sees the other close them.
	_, _ = os.Stdin.Close(), os.Stdout.Close()
	go func() {
		_, _ = io.Copy(io.Discard, control) // until the gateway lets go, or dies
		syscall.Exit(1)
	}()
	go func() {
		<-terminate
		_ = unix.Kill(-program, unix.SIGTERM) // it may have ended
	}()
	return reap(program)
}

func setUp(control io.Reader) (listener *os.File, program int, err error) {
	var p plan
	if err := json.NewDecoder(control).Decode(&p); err != nil {
		return nil, 0, err
	}
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, 0, fmt.Errorf("it needs Linux 5.19 or later (%w)", err)
	}
	if listener, err = listen(); err != nil {
		return nil, 0, fmt.Errorf("%s (its network: %w)", needNamespaces, err)
	}
	if err := buildRoot(p.Mounts); err != nil {
		return nil, 0, err
	}
	if err := restrict(p.Mounts); err != nil || p.Program == "" {
		return listener, 0, err
	}
	// A session of its own leaves the program no terminal, and no process group that reaches outside.
	cmd := &exec.Cmd{
		Path: p.Program, Args: os.Args[1:], Env: p.Env, Dir: p.Dir,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, 0, fmt.Errorf("%w: if the program or its interpreter lies elsewhere, list that folder under read", err)
	}
	return listener, cmd.Process.Pid, nil
}

// listen brings the sandbox's loopback interface up, and opens the proxy's port on it.
func listen() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return nil, err
	}
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", proxyAddress)
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	return listener.(*net.TCPListener).File()
}

// reap collects orphans until the program ends, and returns its status as a shell would.
func reap(program int) int {
	for {
		var status unix.WaitStatus
		switch pid, err := unix.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return 1
		case pid == program && status.Signaled():
			return 128 + int(status.Signal())
		case pid == program:
			return status.ExitStatus()
		}
	}
}
