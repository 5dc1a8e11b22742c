package target

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
	"github.com/toolfab/toolfab/internal/service"
)

// RunDaemon runs a daemon until it is idle or stopped. It reads its spec from in,
// and reports on out whether the server started.
func RunDaemon(ctx context.Context, in io.Reader, out io.Writer) error {
	var spec daemonSpec
	if err := json.NewDecoder(in).Decode(&spec); err != nil {
		return fmt.Errorf("this command is for toolfab's own use: %w", err)
	}
	starting, cancelStart := context.WithCancel(ctx)
	defer cancelStart()
	go func() {
		defer cancelStart()
		_, _ = io.Copy(io.Discard, in)
	}()
	var report sync.Once
	d := &daemon{idle: spec.Idle, status: DaemonStatus{ID: spec.id(), Target: fmt.Sprintf("%.200s", spec.Label), PID: os.Getpid(), Started: time.Now().UTC()}}
	err := d.run(ctx, starting, spec, func() { report.Do(func() { fmt.Fprintln(out, `""`) }) })
	if err != nil {
		report.Do(func() { fmt.Fprintf(out, "%s\n", rawjson.Quote(err.Error())) })
	}
	return err
}

// A daemon is the background process behind --keep-alive. It owns one stdio
// server, and relays MCP to it from a socket that only the user can reach,
// until nobody has used it for a while.
type daemon struct {
	end   context.CancelFunc
	timer *time.Timer

	mu     sync.Mutex
	status DaemonStatus
	idle   time.Duration
	users  int
	// stoppers wait to see their connections closed.
	stoppers []link
}

func (d *daemon) run(ctx, starting context.Context, spec daemonSpec, ready func()) error {
	dir, err := folder()
	if err != nil {
		return err
	}
	socket := filepath.Join(dir, d.status.ID+socketSuffix)
	lock := flock.New(socket + ".lock")
	if held, err := claim(starting, lock, socket); !held {
		if err == nil {
			ready()
		}
		return err
	}
	defer func() {
		os.Remove(lock.Path())
		lock.Close()
		for _, l := range d.stoppers {
			l.Close()
		}
	}()

	server := upstream.Start(upstream.Config{
		Client: mcp.ClientConfig{Command: &spec.Command, Protocol: spec.Protocol, Capabilities: json.RawMessage(daemonCapabilities)}, StartTimeout: spec.StartTimeout,
		QuoteStderr: true,
	})
	defer server.Close()
	if err := service.Started(starting, server); err != nil {
		return err
	}
	if catalog := server.Catalog(); catalog.State == service.Down {
		return errors.New(catalog.Error)
	}
	os.Remove(socket) // left by a daemon that was killed
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	ready()
	d.serve(ctx, listener, server)
	return nil
}

// claim takes the lock that a daemon holds for life. It waits while another is
// starting or ending, and gives way to one that is serving.
func claim(ctx context.Context, lock *flock.Flock, socket string) (held bool, err error) {
	for {
		if held, err := lock.TryLock(); held || err != nil {
			return held, err
		}
		if l, _, err := greet(socket, request{Verb: status}); err == nil {
			return false, l.Close()
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

func (d *daemon) serve(ctx context.Context, listener *net.UnixListener, server service.Service) {
	door, closeDoor := mcpdoor.Relay(server)
	defer closeDoor()
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, d.end = context.WithCancel(ctx)
	defer d.end()
	context.AfterFunc(ctx, func() { listener.Close() })
	// However short the idle time, the command that started it has time to dial.
	d.timer = time.AfterFunc(max(d.idle, 5*time.Second), d.expire)
	defer d.timer.Stop()
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		connections.Go(func() { d.handle(ctx, newLink(conn), door) })
	}
}

func (d *daemon) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.users == 0 {
		d.end()
	}
}

func (d *daemon) handle(ctx context.Context, l link, door *mcpdoor.Door) {
	r, err := receive[request](l)
	d.mu.Lock()
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = l.send(rawjson.Marshal(d.status))
	}
	switch {
	case err == nil && r.Verb == stop:
		d.stoppers = append(d.stoppers, l)
		d.end()
	case err == nil && r.Verb == use:
		d.users, d.idle, d.status.Expires = d.users+1, r.Idle, time.Time{}
		d.timer.Stop()
		defer d.relay(ctx, l, door)
	default:
		l.Close()
	}
	d.mu.Unlock()
}

func (d *daemon) relay(ctx context.Context, l link, door *mcpdoor.Door) {
	// However the client left, the others are not affected.
	_ = door.ServeStdio(ctx, l, l, mcpdoor.RelayScope, service.Caller{})
	l.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.users--
	if d.users == 0 {
		d.status.Expires = time.Now().Add(d.idle).UTC()
		d.timer.Reset(d.idle)
	}
}
