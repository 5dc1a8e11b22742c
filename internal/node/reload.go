package node

import (
	"bytes"
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// Polling also sees the swapped links of mounted volumes and files on
	// network shares, which notifications miss.
	pollEvery = 100 * time.Millisecond
	stillFor  = 200 * time.Millisecond
	// A failed reload is tried again, as its cause may pass with no edit.
	firstRetry, longestRetry = 500 * time.Millisecond, 30 * time.Second
)

// Follow reloads the inventory, until Shutdown, whenever a file that it was read
// from has changed and then been still, and at each value from now.
func (n *Node) Follow(now <-chan os.Signal) {
	n.lifecycle.Lock()
	defer n.lifecycle.Unlock()
	if n.Inventory().Path == "" || n.stopping.Load() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var following sync.WaitGroup
	following.Go(func() { n.follow(ctx, now) })
	n.onShutdown(func(context.Context) {
		cancel()
		following.Wait()
	})
}

func (n *Node) follow(ctx context.Context, now <-chan os.Signal) {
	loaded := n.Inventory().Stamp
	seen, since := loaded, time.Now()
	backoff := service.Backoff{First: firstRetry, Longest: longestRetry}
	var retry <-chan time.Time
	var logged string // the last failure, which a retry does not log again
	for ticks := time.Tick(pollEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-now:
			logged = ""
		case <-retry:
			if n.Inventory().StampNow() != loaded {
				continue // it may be half written
			}
		case <-ticks:
			if state := n.Inventory().StampNow(); state != seen {
				seen, since = state, time.Now()
			}
			if seen == loaded || time.Since(since) < stillFor {
				continue
			}
			logged = ""
			backoff.Reset()
		}
		loaded, retry = n.Inventory().StampNow(), nil
		err := n.Reload(ctx)
		if err == nil {
			loaded = n.Inventory().Stamp // it may name other files now
			n.log.Info("reloaded the inventory")
			continue
		}
		if retry = time.After(backoff.Next()); err.Error() != logged {
			logged = err.Error()
			n.log.Error("the inventory was not reloaded, and the old one still serves", "error", err)
		}
	}
}

// Reload starts what is new in the inventory's file, swaps it in with the new
// rules, and drains what is old. After an error nothing has changed.
func (n *Node) Reload(ctx context.Context) (err error) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	defer func() { n.reload.set(err) }()
	old := n.Inventory()
	inv, err := inventory.Load(old.Path)
	if err != nil {
		return err
	}
	if inv.Empty {
		return errors.New("the file is empty")
	}
	// A file that is cut short looks like this, and behind a proxy even loopback is public.
	if n.publisher != nil && old.Gateway.Auth.Enabled() && !inv.Gateway.Auth.Enabled() {
		return errors.New("it would turn sign-in off: restore gateway.auth, or restart if that is meant")
	}
	for _, warning := range inv.Warnings {
		n.log.Warn(warning)
	}
	n.carryFixed(old, inv)
	inv.KeepPrivate(old)
	return n.host.Reload(ctx, inv, func() error {
		if n.publisher == nil {
			n.inventory.Store(inv)
			return nil
		}
		if err := builtin.CheckScripts(&inv.Gateway); err != nil {
			return err
		}
		ranking, err := n.ranker.Load(inv.Gateway.Ranking)
		if err != nil {
			return err
		}
		if err := n.reloadGuard(inv); err != nil {
			return err
		}
		n.ranker.Use(ranking)
		n.inventory.Store(inv)
		logGuardChanges(n.log, &old.Gateway, &inv.Gateway)
		n.publisher.Rename(n.naming())
		n.showMenu()
		return nil
	})
}

// carryFixed carries over the settings that only a restart can change.
func (n *Node) carryFixed(old, inv *inventory.Inventory) {
	inv.Name = old.Name // a flag may have set it
	carry(n, "broker", old.Broker, &inv.Broker)
	carry(n, "worker", old.Worker, &inv.Worker)
	carry(n, "jobs", old.Jobs, &inv.Jobs)
	carry(n, "telemetry", old.Telemetry, &inv.Telemetry)
	carry(n, "limits", old.Limits, &inv.Limits)
	carry(n, "gateway.listen", old.Gateway.Listen, &inv.Gateway.Listen)
	carry(n, "gateway.public_url", old.Gateway.PublicURL, &inv.Gateway.PublicURL)
	carry(n, "gateway.tls", old.Gateway.TLS, &inv.Gateway.TLS)
	carry(n, "gateway.hosts", old.Gateway.Hosts, &inv.Gateway.Hosts)
	carry(n, "gateway.origins", old.Gateway.Origins, &inv.Gateway.Origins)
}

func carry[T any](n *Node, key string, old T, setting *T) {
	if !bytes.Equal(rawjson.Marshal(old), rawjson.Marshal(*setting)) {
		n.log.Warn("this setting takes effect at the next start", "key", key)
	}
	*setting = old
}
