// Package proc runs child processes so that nothing they start outlives them.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
)

// A Command is a program and how to start it. No shell is involved.
type Command struct {
	Path string
	Args []string
	// Env is the whole environment as KEY=value; nil inherits this process's.
	Env []string
	Dir string
	// Stderr, if set, gets a copy of what the command writes there. If it has a
	// method Flush, that follows the last write.
	Stderr io.Writer `json:"-"`
	// Launcher, if set, starts the command.
	Launcher Launcher `json:"-"`
}

// A Launcher starts commands in its own way, such as in a sandbox.
type Launcher interface {
	// Launch starts a command as the leader of a process group. Release must follow its end.
	Launch(cmd *exec.Cmd) (release func(), err error)
}

func (c Command) launch(cmd *exec.Cmd) (release func(), err error) {
	if c.Launcher == nil {
		return func() {}, cmd.Start()
	}
	return c.Launcher.Launch(cmd)
}

// A Process is a running command and all its descendants.
type Process struct {
	Stdin io.WriteCloser
	// Stdout reaches its end soon after the command exits, even if a
	// descendant holds the pipe open.
	Stdout io.Reader

	cmd    *exec.Cmd
	group  group
	stdout *os.File
	stderr Tail
	done   chan struct{}
	stop   sync.Once
}

// Start starts a command in a process group of its own. Stop must follow.
func Start(c Command) (*Process, error) {
	path, err := lookPath(c)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: exec.Command(path, c.Args...), done: make(chan struct{})}
	p.cmd.Env, p.cmd.Dir, p.cmd.Stderr = c.Env, c.Dir, &p.stderr
	if c.Stderr != nil {
		p.cmd.Stderr = io.MultiWriter(&p.stderr, c.Stderr)
	}
	p.cmd.SysProcAttr = groupAttributes()
	p.cmd.WaitDelay = 200 * time.Millisecond // for a descendant that holds stderr
	if p.Stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	// Not StdoutPipe, which Wait would close before all was read.
	read, write, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, p.Stdin.Close())
	}
	defer write.Close()
	p.cmd.Stdout, p.Stdout, p.stdout = write, read, read
	release, err := c.launch(p.cmd)
	if err != nil {
		read.Close()
		p.Stdin.Close()
		return nil, fmt.Errorf("cannot start %s: %w", c.Path, err)
	}
	p.group = newGroup(p.cmd.Process)
	go func() {
		defer close(p.done)
		defer p.group.guard()()
		_ = p.cmd.Wait() // ProcessState tells the outcome
		p.group.kill()
		p.group.release()
		release()
		if lines, ok := c.Stderr.(interface{ Flush() }); ok {
			lines.Flush()
		}
		_ = read.SetReadDeadline(time.Now().Add(time.Second)) // for one that left the group
	}()
	return p, nil
}

// State waits for the command to exit and tells how it did.
func (p *Process) State() *os.ProcessState {
	<-p.done
	return p.cmd.ProcessState
}

// Stderr returns the [Tail] of what the command wrote there.
func (p *Process) Stderr() string { return p.stderr.String() }

// Stop closes stdin, gives the command grace to exit by itself, then asks its
// group to terminate and at last kills it. It returns when all have ended.
func (p *Process) Stop(grace time.Duration) {
	p.stop.Do(func() {
		p.Stdin.Close()
		if !p.exitsWithin(grace) {
			p.group.terminate()
			if !p.exitsWithin(time.Second) {
				p.group.kill()
			}
		}
		<-p.done
		p.stdout.Close()
	})
}

func (p *Process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.done:
		return true
	default:
	}
	select {
	case <-p.done:
		return true
	case <-time.After(d):
		return false
	}
}

// An Outcome is what a command did.
type Outcome struct {
	Stdout []byte
	// Stderr is the [Tail] of that stream.
	Stderr string
	State  *os.ProcessState
	// Cut means that it wrote more than the limit, and was ended for that.
	Cut bool
}

// Run feeds a command and collects its output, up to most bytes. Its
// whole group has ended when Run returns, at the latest soon after the context.
func Run(ctx context.Context, c Command, stdin string, most int) (Outcome, error) {
	if err := context.Cause(ctx); err != nil {
		return Outcome{}, err
	}
	if runtime.GOOS == "windows" && isBatch(c) && strings.ContainsAny(strings.Join(c.Args, ""), "\"%!^&|<>()\r\n") {
		return Outcome{}, fmt.Errorf("%s is a batch file, whose shell would interpret these arguments: run a program instead", c.Path)
	}
	p, err := Start(c)
	if err != nil {
		return Outcome{}, err
	}
	var feeding sync.WaitGroup
	defer feeding.Wait()
	defer p.Stop(0)
	defer context.AfterFunc(ctx, func() { p.Stop(0) })()
	feeding.Go(func() {
		_, _ = io.WriteString(p.Stdin, stdin) // a command need not read it all
		p.Stdin.Close()
	})
	// Any other error means that the command is over, and what it wrote counts.
	stdout, err := limit.ReadAll(ctx, p.Stdout, int64(most)+1)
	if errors.Is(err, limit.ErrMemory) {
		return Outcome{}, err
	}
	outcome := Outcome{Stdout: stdout[:min(len(stdout), most)], Cut: len(stdout) > most}
	if outcome.Cut {
		p.Stop(0)
	}
	outcome.State, outcome.Stderr = p.State(), p.Stderr()
	return outcome, context.Cause(ctx)
}

func isBatch(c Command) bool {
	path, _ := lookPath(c)
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".bat" || extension == ".cmd"
}
