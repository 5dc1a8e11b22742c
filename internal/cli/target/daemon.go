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
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/upstream"
)

// RunKeeper is the life of a keeper, whose streams lead to the [Dial] that started it.
func RunKeeper(ctx context.Context, in io.Reader, out io.Writer) error {
	var spec KeeperSpec
	if err := json.NewDecoder(in).Decode(&spec); err != nil {
		return fmt.Errorf("this command is for toolfab's own use: %w", err)
	}
	starting, callOff := context.WithCancel(ctx)
	defer callOff()
	go func() {
		defer callOff()
		_, _ = io.Copy(io.Discard, in)
	}()
	var report sync.Once
	k := &keeper{idle: spec.Idle, status: KeeperStatus{ID: spec.id(), Target: fmt.Sprintf("%.200s", spec.Label), PID: os.Getpid(), Started: time.Now().UTC()}}
	err := k.run(ctx, starting, spec, func() { report.Do(func() { fmt.Fprintln(out, `""`) }) })
	if err != nil {
		report.Do(func() { fmt.Fprintf(out, "%s\n", rawjson.Quote(err.Error())) })
	}
	return err
}

type keeper struct {
	end   context.CancelFunc
	timer *time.Timer

	mu     sync.Mutex
	status KeeperStatus
	idle   time.Duration
	users  int
	// stoppers wait to see their connections closed.
	stoppers []link
}

func (k *keeper) run(ctx, starting context.Context, spec KeeperSpec, ready func()) error {
	dir, err := folder()
	if err != nil {
		return err
	}
	socket := filepath.Join(dir, k.status.ID+socketSuffix)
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
		for _, l := range k.stoppers {
			l.Close()
		}
	}()

	server := upstream.Start(upstream.Config{
		Client: mcp.ClientConfig{Command: &spec.Command, Capabilities: spec.Capabilities}, StartTimeout: spec.StartTimeout,
	})
	defer server.Close()
	if err := service.Started(starting, server); err != nil {
		return err
	}
	if catalog := server.Catalog(); catalog.State == service.Down {
		return errors.New(catalog.Error)
	}
	os.Remove(socket) // left by a keeper that was killed
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	ready()
	k.serve(ctx, listener, server)
	return nil
}

// claim takes the lock that a keeper holds for life. It waits while another is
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

func (k *keeper) serve(ctx context.Context, listener *net.UnixListener, server service.Service) {
	door, closeDoor := mcpdoor.Relay(server)
	defer closeDoor()
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, k.end = context.WithCancel(ctx)
	defer k.end()
	context.AfterFunc(ctx, func() { listener.Close() })
	// However short the idle time, the command that started it has time to dial.
	k.timer = time.AfterFunc(max(k.idle, 5*time.Second), k.expire)
	defer k.timer.Stop()
	for {
		conn, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		connections.Go(func() { k.handle(ctx, newLink(conn), door) })
	}
}

func (k *keeper) expire() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.users == 0 {
		k.end()
	}
}

func (k *keeper) handle(ctx context.Context, l link, door *mcpdoor.Door) {
	r, err := receive[request](l)
	k.mu.Lock()
	if err = cmp.Or(err, ctx.Err()); err == nil {
		err = l.send(rawjson.Marshal(k.status))
	}
	switch {
	case err == nil && r.Verb == stop:
		k.stoppers = append(k.stoppers, l)
		k.end()
	case err == nil && r.Verb == use:
		k.users, k.idle, k.status.Expires = k.users+1, r.Idle, time.Time{}
		k.timer.Stop()
		defer k.relay(ctx, l, door)
	default:
		l.Close()
	}
	k.mu.Unlock()
}

func (k *keeper) relay(ctx context.Context, l link, door *mcpdoor.Door) {
	// However the client left, the others are not affected.
	_ = door.ServeStdio(ctx, l, l, mcpdoor.RelayScope, service.Caller{})
	l.Close()
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.users--; k.users == 0 {
		k.status.Expires = time.Now().Add(k.idle).UTC()
		k.timer.Reset(k.idle)
	}
}
