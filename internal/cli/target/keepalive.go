package target

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
)

// A daemonSpec describes a daemon's server. It is passed on stdin, since the
// environment in it must not show in the process list.
type daemonSpec struct {
	Command proc.Command
	// Protocol is the MCP revision to speak to it, or empty.
	Protocol string
	// Label is how to show the server. Stamp is anything else that, if it
	// changes, calls for a new one.
	Label, Stamp       string
	Idle, StartTimeout time.Duration
}

// id is equal for commands that would start the same server in the same way.
func (s daemonSpec) id() string {
	c := s.Command
	c.Dir, _ = filepath.Abs(c.Dir)
	if c.Env == nil {
		c.Env = os.Environ()
	}
	// A shell changes these between commands, and no server depends on them.
	volatile := []string{"_", "PWD", "OLDPWD", "SHLVL", "COLUMNS", "LINES", "TERM", "TOOLFAB_KEEP_ALIVE"}
	c.Env = slices.DeleteFunc(slices.Sorted(slices.Values(c.Env)), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(volatile, name)
	})
	return fmt.Sprintf("%.8x", sha256.Sum256(append(rawjson.Marshal(c), s.Stamp+s.Protocol...)))
}

// dialDaemon connects to a server's daemon. If there is none it starts this program as
// "keep-alive run", which must call [RunDaemon].
func dialDaemon(ctx context.Context, spec daemonSpec) (link, error) {
	dir, err := folder()
	if err != nil {
		return link{}, err
	}
	for tries := 0; ; tries++ {
		l, _, err := greet(filepath.Join(dir, spec.id()+socketSuffix), request{use, spec.Idle})
		if err == nil {
			return l, nil
		}
		if tries == 3 {
			return link{}, fmt.Errorf("cannot reach the kept server: %w", err)
		}
		if err := launch(ctx, spec); err != nil {
			return link{}, err
		}
	}
}

// launch starts a daemon and waits for its report: one JSON string, which is
// empty if the server is up. Closing its stdin before that cancels the start.
func launch(ctx context.Context, spec daemonSpec) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	daemon := exec.Command(self, "keep-alive", "run")
	daemon.SysProcAttr = detached()
	in, inErr := daemon.StdinPipe()
	out, outErr := daemon.StdoutPipe()
	if err := errors.Join(inErr, outErr, daemon.Start()); err != nil {
		return fmt.Errorf("cannot start a keeper: %w", err)
	}
	defer context.AfterFunc(ctx, func() { in.Close() })()
	_, _ = in.Write(rawjson.Marshal(spec)) // a failure shows in the report
	var report string
	if err := json.NewDecoder(out).Decode(&report); err != nil {
		report = "the keeper ended before the server started"
	}
	in.Close()
	if report != "" {
		_ = daemon.Wait() // the report says more than its status
		return errors.New(report)
	}
	out.Close()
	return daemon.Process.Release()
}

// ListDaemons describes the running daemons, oldest first.
func ListDaemons() ([]DaemonStatus, error) {
	dir, err := folder()
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	running := []DaemonStatus{}
	for _, file := range files {
		if filepath.Ext(file.Name()) != socketSuffix {
			continue
		}
		if l, s, err := greet(filepath.Join(dir, file.Name()), request{Verb: status}); err == nil {
			l.Close()
			running = append(running, s)
		}
	}
	slices.SortFunc(running, func(a, b DaemonStatus) int { return a.Started.Compare(b.Started) })
	return running, err
}

// StopDaemon ends a daemon, and returns when its server has ended.
func StopDaemon(ctx context.Context, id string) error {
	dir, err := folder()
	if err != nil {
		return err
	}
	l, _, err := greet(filepath.Join(dir, id+socketSuffix), request{Verb: stop})
	if err != nil {
		return fmt.Errorf("cannot reach the kept server %s: %w", id, err)
	}
	defer l.Close()
	defer context.AfterFunc(ctx, func() { l.Close() })()
	_, _ = io.Copy(io.Discard, l) // the daemon closes it last
	return ctx.Err()
}

func (t *Target) usesDaemon(e Endpoint) bool { return e.Command != nil && t.options.KeepAlive > 0 }

func (t *Target) daemonSpec(e Endpoint) daemonSpec {
	return daemonSpec{Protocol: e.Protocol, Command: *e.Command, Label: e.label, Stamp: e.stamp, Idle: t.options.KeepAlive, StartTimeout: e.StartTimeout}
}

func (t *Target) connectDaemon(ctx context.Context, e Endpoint, config mcp.ClientConfig) (*mcp.Client, error) {
	conn, err := dialDaemon(ctx, t.daemonSpec(e))
	if err != nil {
		return nil, err
	}
	config.Command, config.Pipe = nil, conn
	return mcp.Connect(ctx, config)
}

// relayDaemon copies bytes, since the daemon is a whole MCP server already.
func (t *Target) relayDaemon(ctx context.Context, e Endpoint, in io.Reader, out io.Writer) error {
	conn, err := dialDaemon(ctx, t.daemonSpec(e))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	inputEnded := make(chan struct{})
	go func() {
		if _, err := io.Copy(conn, in); err == nil {
			close(inputEnded)
		}
		_ = conn.CloseWrite() // the daemon then finishes its answers and hangs up
	}()
	_, err = io.Copy(out, conn)
	select {
	case <-inputEnded:
		return err
	default:
		return errors.New("the kept server was stopped")
	}
}
