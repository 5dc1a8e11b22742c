package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const listedTools = 1000

// A lab owns the benchmark's folder and processes.
type lab struct {
	dir, self, toolfab string
	upstream           string // the URL of the HTTP upstream
	running            []*exec.Cmd
}

func newLab(ctx context.Context, binary string) (l *lab, err error) {
	l = &lab{}
	if l.self, err = os.Executable(); err != nil {
		return nil, err
	}
	if l.dir, err = os.MkdirTemp("", "toolfab-bench"); err != nil {
		return nil, err
	}
	if binary == "" {
		err = l.build(ctx)
	} else {
		l.toolfab, err = filepath.Abs(binary)
	}
	if err == nil {
		l.upstream, err = l.startUpstream(ctx, listedTools)
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// build makes the binary for every part, without cgo as a release has it.
func (l *lab) build(ctx context.Context) error {
	l.toolfab = filepath.Join(l.dir, "toolfab")
	build := exec.CommandContext(ctx, "go", "build", "-o", l.toolfab, "github.com/toolfab/toolfab/cmd/toolfab")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

func (l *lab) startUpstream(ctx context.Context, tools int) (url string, err error) {
	address := freeAddress()
	_, err = l.start(ctx, address, l.self, "-role", "upstream", address, strconv.Itoa(tools))
	return "http://" + address + "/mcp", err
}

func freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// file writes a file into a new folder, and returns its path.
func (l *lab) file(name, content string) string {
	dir, err := os.MkdirTemp(l.dir, "")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)
	}
	if err != nil {
		panic(err)
	}
	return filepath.Join(dir, name)
}

// command keeps a program away from the user's own settings and caches.
func (l *lab) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = l.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir, "FASTMCP_CHECK_FOR_UPDATES=off"}
	return cmd
}

// start runs a program until close, and waits for its address if it has one.
func (l *lab) start(ctx context.Context, address, program string, args ...string) (*exec.Cmd, error) {
	cmd := l.command(program, args...)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	l.running = append(l.running, cmd)
	if address == "" {
		return cmd, nil
	}
	return cmd, until(ctx, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return fmt.Errorf("%s: %w", program, err)
		}
		return conn.Close()
	})
}

// until tries something every millisecond until it works, for at most 30 s.
func until(ctx context.Context, try func() error) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// stopAfter ends every process but the first few.
func (l *lab) stopAfter(count int) {
	for len(l.running) > count {
		cmd := l.running[len(l.running)-1]
		l.running = l.running[:len(l.running)-1]
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have exited already
		kill := time.AfterFunc(3*time.Second, func() { _ = cmd.Process.Kill() })
		_ = cmd.Wait() // the signal is its status
		kill.Stop()
	}
}

func (l *lab) close() {
	l.stopAfter(0)
	os.RemoveAll(l.dir)
}

// residentBytes reads a figure such as VmRSS or VmHWM of a process from Linux's /proc, or returns zero.
func residentBytes(cmd *exec.Cmd, field string) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	var kilobytes int
	_, _ = fmt.Sscan(rest, &kilobytes)
	return kilobytes << 10
}

// memory is residentBytes for a table.
func memory(cmd *exec.Cmd, field string) string {
	if size := residentBytes(cmd, field); size > 0 {
		return fmt.Sprintf("%.0f MB", float64(size)/1e6)
	}
	return "unknown"
}
