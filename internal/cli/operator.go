package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/tool"
)

// An operator is what job and shell share. It hosts the apps when nothing else runs.
type operator struct {
	t    term.IO
	apps []tool.App
	path string
}

// A session is a connection to an inventory's broker.
type session struct {
	*jobs.Client
	conn *nats.Conn
	inv  *inventory.Inventory
	// alone means that no other process has the state folder.
	alone bool
}

func (o *operator) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(o.t.Err, &slog.HandlerOptions{Level: level}))
}

// openStores opens the inventory's broker. A fault in the inventory keeps nobody
// from revoking access at a gateway that has outlived it: whole is then false.
func (o *operator) openStores(ctx context.Context) (b *broker.Broker, inv *inventory.Inventory, whole bool, err error) {
	if inv, whole, err = o.loadRunning(); err != nil {
		return nil, nil, false, err
	}
	if b, err = broker.Open(ctx, inv, quiet()); err == nil && !whole && b.Embedded() {
		b.Close() // the fault may hide which broker the gateway uses
		return nil, nil, false, errors.New("no gateway runs on the state folder, so the inventory must be right first")
	}
	return b, inv, whole, err
}

// attach joins the inventory's broker, and starts no service.
func (o *operator) attach(ctx context.Context, use func(*session) error) error {
	inv, err := inventory.Load(o.path)
	if err != nil {
		return err
	}
	return o.attachTo(ctx, inv, use)
}

func (o *operator) attachTo(ctx context.Context, inv *inventory.Inventory, use func(*session) error) error {
	b, err := broker.Open(ctx, inv, o.logger(slog.LevelError))
	if err != nil {
		return err
	}
	defer b.Close()
	client, err := jobs.Attach(ctx, b.JetStream(), int(max(inv.Limits.Result, inv.Limits.Document)))
	if err != nil {
		return err
	}
	defer client.Registry().Close()
	return use(&session{client, b.Conn(), inv, b.Embedded()})
}

// attachOrStart runs the inventory itself if no worker is running, and then for
// as long as other commands use it, unless they are open-ended.
func (o *operator) attachOrStart(ctx context.Context, openEnded bool, use func(*session) error) error {
	inv, err := inventory.Load(o.path)
	if err != nil {
		return err
	}
	turn := takeTurn(ctx, inv.StateDir)
	defer turn.end()
	var running bool
	err = o.attachTo(ctx, inv, func(s *session) (err error) {
		if running, err = s.running(ctx); err != nil || !running {
			return err
		}
		turn.admitNext(openEnded)
		return use(s)
	})
	if err != nil || running {
		return err
	}
	n, err := node.Start(ctx, node.Options{Inventory: inv, Apps: o.apps, Log: o.logger(slog.LevelWarn)})
	if err != nil {
		return err
	}
	defer n.Close()
	err = n.Settle(ctx)
	turn.admitNext(openEnded)
	if err == nil {
		err = use(&session{n.Jobs(), n.Broker().Conn(), inv, true})
	}
	turn.waitForOthers(ctx, func() { o.t.Warnf("waiting for other commands, whose jobs run in this process") })
	if ctx.Err() != nil {
		n.Shutdown(ctx)
	}
	return err
}

func (s *session) running(ctx context.Context) (bool, error) {
	if s.alone {
		return false, nil
	}
	err := s.Registry().Settled(ctx)
	return slices.ContainsFunc(s.Registry().Workers(), func(w *registry.Worker) bool { return !w.Info().Draining }), err
}

// A turn lets commands that run at once share the inventory that the first of
// them starts. If the state folder takes no locks, they do not wait for each other.
type turn struct {
	// choosing is held exclusively while a command attaches or starts the inventory.
	choosing *flock.Flock
	// using is shared by the commands under way, and held exclusively to stop the inventory.
	using *flock.Flock
}

const lockPoll = 5 * time.Millisecond

// takeTurn waits until no other command is starting or stopping the inventory.
func takeTurn(ctx context.Context, stateDir string) *turn {
	_ = os.MkdirAll(stateDir, 0o700)
	t := &turn{flock.New(filepath.Join(stateDir, "start.lock")), flock.New(filepath.Join(stateDir, "use.lock"))}
	_, _ = t.choosing.TryLockContext(ctx, lockPoll)
	_, _ = t.using.TryRLockContext(ctx, lockPoll)
	return t
}

// admitNext lets the next command in. One that is open-ended, as a prompt is,
// does not keep another's inventory running.
func (t *turn) admitNext(openEnded bool) {
	_ = t.choosing.Unlock()
	if openEnded {
		_ = t.using.Unlock()
	}
}

// waitForOthers waits for the other commands, and keeps new ones out until end.
func (t *turn) waitForOthers(ctx context.Context, slow func()) {
	_ = t.using.Unlock()
	defer time.AfterFunc(time.Second, slow).Stop()
	_, _ = t.using.TryLockContext(ctx, lockPoll)
}

func (t *turn) end() {
	_ = t.choosing.Unlock()
	_ = t.using.Unlock()
}
