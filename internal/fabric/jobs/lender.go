package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// A Lender gives a job its owner's credentials each time that it is sent, so
// that the store never holds them. Its errors are fit for the owner to read.
type Lender interface {
	CanLend() bool
	// Borrow sets the request's Loan.
	Borrow(context.Context, *service.Request) error
	// Renew replaces the token of a request that its service has refused.
	Renew(ctx context.Context, req *service.Request, refusedBefore bool) error
}

// errNoLender leaves a job to another dispatcher.
var errNoLender = errors.New("the job needs a gateway")

func (s *spec) markPersonal() {
	more, _ := rawjson.Parse(s.More)
	s.More = more.With("personal", json.RawMessage("true")).JSON()
}

func (s *spec) personal() bool {
	if s.More == nil {
		return false
	}
	more, _ := rawjson.Parse(s.More)
	return more.True("personal")
}

// needsOther reports whether this dispatcher must pass a job on. One that is
// past its deadline only has to be ended, which any can do.
func (r *runner) needsOther() bool {
	return r.spec.personal() && (r.lender == nil || !r.lender.CanLend()) && time.Now().Before(r.spec.Deadline)
}

// passOn has a job delivered again: at once at first, and slowly while no gateway takes it.
func passOn(m jetstream.Msg) {
	wait := time.Second
	if meta, err := m.Metadata(); err == nil {
		wait = min(wait, time.Duration(meta.NumDelivered)*time.Millisecond)
	}
	_ = m.NakWithDelay(wait) // else it is delivered again after ackWait
}

// borrow fails only for a call that certainly has not begun. Any other is sent
// regardless, since its worker may hold the outcome.
func (d *driver) borrow(ctx context.Context, w *registry.Worker, req *service.Request) error {
	if d.lender == nil || !d.spec.personal() && !d.becamePersonal(ctx, w, req.Caller) {
		return nil
	}
	if err := d.lender.Borrow(ctx, req); d.unsent {
		return err
	}
	return nil
}

// becamePersonal reports whether a job needs a loan though it is not marked so. It
// was then stored while its owner's secret was in a worker's file, as in the first
// release, and the secret may since have moved to the broker.
func (d *driver) becamePersonal(ctx context.Context, w *registry.Worker, caller service.Caller) bool {
	if caller.User == "" || caller.Operator {
		return false
	}
	catalog, err := d.client.registry.Catalog(ctx, w, d.spec.Service)
	return err == nil && catalog.Account != nil && d.lender.CanLend()
}

// retryRefused runs a job again with a new token, once.
func (d *driver) retryRefused(ctx context.Context, run runRecord, key string, req *service.Request) error {
	if err := d.lender.Renew(ctx, req, run.Tries > 0 || run.midway()); err != nil {
		return d.conclude(ctx, run, key, registry.NewOutcome(nil, err))
	}
	return d.requeue(ctx, run, key, 1)
}
