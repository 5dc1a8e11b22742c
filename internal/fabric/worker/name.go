package worker

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/inventory"
)

const (
	maxSuffix = 1000
	maxName   = 80
	// claimTimeout is how long a name's holder has to answer. The broker
	// answers at once for a name that nobody holds.
	claimTimeout = 2 * time.Second
)

// takeName adds a suffix when another process of the same state folder has the
// name, or when the name is only the host's. Any other clash is refused.
func (w *Worker) takeName(ctx context.Context, inv *inventory.Inventory) error {
	host, _ := os.Hostname()
	base := cmp.Or(inv.Name, host, "worker")
	if base == "any" || base == "all" || len(base) > maxName ||
		strings.ContainsFunc(base, func(r rune) bool { return r == ',' || unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
		return fmt.Errorf("a worker cannot be named %q: use up to %d characters with no space or comma, other than any and all", base, maxName)
	}
	for n := 1; n <= maxSuffix; n++ {
		w.name = base
		if n > 1 {
			w.name += "-" + strconv.Itoa(n)
		}
		lock, free := lockName(inv.StateDir, w.name)
		if !free {
			continue
		}
		w.nameLock = lock
		taken, err := w.inUse(ctx)
		// Whoever has the credential for a name can read what is sent to it.
		reserved := slices.ContainsFunc(inv.Broker.Workers, func(c inventory.WorkerCredential) bool { return c.Name == w.name })
		switch {
		case err != nil || (!taken && !reserved):
			return err
		case inv.Name == w.name && reserved:
			return fmt.Errorf("the worker name %q belongs to a credential in broker.workers: choose another with name or --name", w.name)
		case inv.Name == w.name:
			return fmt.Errorf("the worker name %q is in use from another inventory: choose another with name or --name", w.name)
		case lock != nil:
			_ = lock.Close() // it guards nothing yet
		}
	}
	return fmt.Errorf("%d workers are named after %q already: choose another name", maxSuffix, base)
}

// lockName reserves a name among the processes of a state folder. Where it
// cannot, as on a read-only disk, the broker alone decides.
func lockName(stateDir, name string) (lock *flock.Flock, free bool) {
	dir := filepath.Join(stateDir, "workers")
	if stateDir == "" || os.MkdirAll(dir, 0o700) != nil {
		return nil, true
	}
	lock = flock.New(filepath.Join(dir, wire.Token(name)+".lock"))
	locked, err := lock.TryLock()
	return lock, locked || err != nil
}

// inUse asks whoever holds the name to say so.
func (w *Worker) inUse(ctx context.Context) (bool, error) {
	inbox := wire.To(w.name, wire.Claim, w.beat.Instance)
	if w.confined {
		if denied, err := wire.Denied(ctx, w.conn, inbox, nil); err != nil {
			return false, err
		} else if denied {
			return false, fmt.Errorf("the broker credential is not for a worker named %q: set name or --name to its name in broker.workers, and run one worker with it", w.name)
		}
	}
	sub, err := w.conn.SubscribeSync(inbox)
	if err != nil {
		return false, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // fails only when the connection is closed
	if err := w.conn.PublishRequest(wire.To(w.name, wire.Claim), inbox, nil); err != nil {
		return false, err
	}
	wait, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	_, err = sub.NextMsgWithContext(wait)
	return err == nil, ctx.Err()
}

func (w *Worker) answerClaim(m *nats.Msg) {
	// Any other reply subject would borrow this worker's credential.
	if strings.HasPrefix(m.Reply, m.Subject+".") {
		_ = m.Respond([]byte(w.beat.Instance)) // if it is lost, the asker times out
	}
}
