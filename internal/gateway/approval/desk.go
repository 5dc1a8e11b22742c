package approval

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/service"
)

// A Desk is one gateway's access to the approvals. Its Watch tells of each
// request that is filed or decided, on any gateway.
type Desk struct {
	service.Signal

	broker *broker.Broker
	log    *slog.Logger
	sub    *nats.Subscription
	bucket *store.Bucket
	filed  ratelimit.Meter

	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	webhooks sync.WaitGroup

	mu    sync.Mutex
	rooms map[string]*room
}

// NewDesk makes a desk, which holds a subscription until Close.
func NewDesk(b *broker.Broker, log *slog.Logger) (*Desk, error) {
	d := &Desk{broker: b, log: log, bucket: newBucket(b), rooms: map[string]*room{}}
	var err error
	d.sub, err = b.Conn().Subscribe(changedSubject, func(m *nats.Msg) {
		d.mu.Lock()
		room := d.rooms[string(m.Data)]
		d.mu.Unlock()
		if room != nil {
			room.Fire()
		}
		d.Fire()
	})
	if err != nil {
		return nil, err
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d, nil
}

// Close ends the waits on this gateway. The approvals stay in the broker.
func (d *Desk) Close() {
	_ = d.sub.Unsubscribe() // it fails only if the connection has closed
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.webhooks.Wait()
}

// Pending lists, oldest first, the undecided requests that someone made or may decide.
func (d *Desk) Pending(ctx context.Context, viewer service.Caller) ([]Info, error) {
	pending := []Info{}
	err := d.eachOpen(ctx, func(r *Request) {
		if r.Status == Pending && (r.User == viewer.User || r.MayDecide(viewer)) {
			pending = append(pending, r.Info)
		}
	})
	slices.SortFunc(pending, func(a, b Info) int { return a.Created.Compare(b.Created) })
	return pending, err
}

// maxReason is in characters.
const maxReason = 1000

// Decide approves or denies a request. Its error may match [ErrNotFound],
// [ErrForbidden] or [ErrSettled]. A caller may deny their own request.
func (d *Desk) Decide(ctx context.Context, id string, by service.Caller, decision Status, reason string) (r *Request, err error) {
	err = store.RetryOnConflict(ctx, func() (err error) {
		switch r, err = d.get(ctx, id); {
		case err != nil:
			return err
		case r.User == by.User && decision != Denied:
			return fmt.Errorf("%w: the call is your own, so another person among %s must", ErrForbidden, strings.Join(r.Approvers, ", "))
		case r.User != by.User && !r.MayDecide(by):
			return fmt.Errorf("%w: you are not among its approvers", ErrForbidden)
		case r.Status != Pending:
			return fmt.Errorf("%w: it is %s", ErrSettled, r.Status)
		}
		r.Status, r.DecidedBy, r.Reason = decision, by.User, fmt.Sprintf("%.*s", maxReason, reason)
		return d.put(ctx, r)
	})
	if err != nil {
		return nil, err
	}
	d.log.Info("an approval was decided", "id", id, "status", decision, "by", by.User, "service", r.Service, "task", r.Task)
	return r, nil
}
