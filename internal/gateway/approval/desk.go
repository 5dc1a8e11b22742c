package approval

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Desk is one gateway's access to the approvals. Set its fields before the
// first request.
type Desk struct {
	// Approvers names who may decide a held call now. If it is nil or returns
	// nil, they are those of the rule that held it.
	Approvers func(*service.Request) []string
	// Record writes the audit line of a call whose caller has left. If it is
	// nil, that is left to a desk that has called WriteOwedLines.
	Record func(*service.Request)
	// Chain runs previews.
	Chain service.Handler

	broker *broker.Broker
	log    *slog.Logger
	sub    *nats.Subscription
	bucket *store.Bucket
	filed  ratelimit.Meter
	used   atomic.Bool // a request that was filed here may still be open
	owed   chan struct{}

	previewTimeout time.Duration

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu    sync.Mutex
	rooms map[string]*room
}

// NewDesk makes a desk, which holds a subscription until Close.
func NewDesk(b *broker.Broker, log *slog.Logger) (*Desk, error) {
	d := &Desk{broker: b, log: log, bucket: newBucket(b), owed: make(chan struct{}, 1), previewTimeout: previewTimeout, rooms: map[string]*room{}}
	var err error
	d.sub, err = d.OnChange(func(id string) {
		d.mu.Lock()
		room := d.rooms[id]
		d.mu.Unlock()
		if room != nil {
			room.Fire()
		}
	})
	if err != nil {
		return nil, err
	}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	d.work.Go(d.maintain)
	return d, nil
}

// OnChange tells of each request that is written, on any gateway.
func (d *Desk) OnChange(changed func(id string)) (*nats.Subscription, error) {
	return d.broker.Conn().Subscribe(changedSubject, func(m *nats.Msg) { changed(string(m.Data)) })
}

// WriteOwedLines has the desk audit what commands settle: at once, or within
// retireEvery if no gateway ran then. Record must be set.
func (d *Desk) WriteOwedLines() (stop func(), err error) {
	d.used.Store(true)
	sub, err := d.broker.Conn().Subscribe(owedSubject, func(*nats.Msg) {
		select {
		case d.owed <- struct{}{}:
		default:
		}
	})
	return func() { _ = sub.Unsubscribe() }, err // it fails only if the connection has closed
}

// retireEvery is how soon an expired request is retired, if nobody lists it.
const retireEvery = 10 * time.Minute

// maintain retires requests, and wakes all who wait once the broker is back, as
// they may have missed a decision.
func (d *Desk) maintain() {
	conn := d.broker.Conn()
	connected := conn.StatusChanged(nats.CONNECTED)
	defer conn.RemoveStatusListener(connected)
	for retire := time.Tick(retireEvery); ; {
		select {
		case <-d.ctx.Done():
			return
		case <-retire:
			if d.used.Swap(false) {
				_ = d.eachOpen(d.ctx, func(*Request) { d.used.Store(true) }) // a list does the same
			}
		case <-d.owed:
			d.used.Store(true) // in case this fails
			_ = d.eachOpen(d.ctx, func(*Request) {})
		case <-connected:
			d.mu.Lock()
			rooms := slices.Collect(maps.Values(d.rooms))
			d.mu.Unlock()
			for _, room := range rooms {
				room.Fire()
			}
		}
	}
}

// Close ends the waits on this gateway. The approvals stay in the broker.
func (d *Desk) Close() {
	_ = d.sub.Unsubscribe() // it fails only if the connection has closed
	d.mu.Lock()
	d.cancel()
	d.mu.Unlock()
	d.work.Wait()
}

// background runs a function that Close waits for, unless the desk has closed.
func (d *Desk) background(run func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() == nil {
		d.work.Go(run)
	}
}

// concerns reports whether someone made a request or may decide it. It first
// gives an open request the approvers of this moment.
func (d *Desk) concerns(r *Request, c service.Caller) bool {
	if d.Approvers != nil && r.open() && r.Caller.User != "" {
		if now := d.Approvers(r.call()); now != nil {
			r.Approvers = now
		}
	}
	return r.User == c.User || r.MayDecide(c)
}

// Pending lists the requests that someone made or may decide: the undecided,
// and then those that are approved and unused, each oldest first.
func (d *Desk) Pending(ctx context.Context, viewer service.Caller) ([]Info, error) {
	byStatus := map[Status][]Info{}
	err := d.eachOpen(ctx, func(r *Request) {
		if r.open() && !r.previewing() && d.concerns(r, viewer) {
			byStatus[r.Status] = append(byStatus[r.Status], r.shownTo(viewer))
		}
	})
	list := []Info{}
	for _, status := range []Status{Pending, Approved} {
		slices.SortFunc(byStatus[status], func(a, b Info) int { return a.Created.Compare(b.Created) })
		list = append(list, byStatus[status]...)
	}
	return list, err
}

// maxReason is in characters.
const maxReason = 1000

// Decide approves or denies a request. Its error may match [ErrNotFound],
// [ErrForbidden] or [ErrSettled]. Denying revokes an approval that is unused,
// and withdraws a request of one's own.
func (d *Desk) Decide(ctx context.Context, id string, by service.Caller, decision Status, reason string) (*Request, error) {
	return d.settle(ctx, id, func(r *Request) error {
		own := r.User == by.User
		switch {
		case !d.concerns(r, by):
			return fmt.Errorf("%w: you are not among its approvers", ErrForbidden)
		case own && decision != Denied:
			return fmt.Errorf("%w: the call is your own, so another person among %s must", ErrForbidden, strings.Join(r.Approvers, ", "))
		case r.Closed && r.Status == Approved:
			return fmt.Errorf("%w: it is approved, and can no longer be used or revoked", ErrSettled)
		case !r.open() || r.Status == decision:
			return fmt.Errorf("%w: it is %s", ErrSettled, r.State())
		case decision == Approved && r.previewing():
			return fmt.Errorf("%w yet: its preview is still running", ErrForbidden)
		}
		r.Status, r.DecidedBy, r.Reason, r.Withdrawn = decision, by.User, fmt.Sprintf("%.*s", maxReason, reason), own
		r.Decider = service.Caller{User: by.User, Groups: by.Groups, ByToken: by.ByToken}
		return nil
	})
}

// Withdraw ends a request that is open, so that the same call can ask anew. By
// is its caller, or nobody if its job was cancelled or a user was disabled.
func (d *Desk) Withdraw(ctx context.Context, id string, by service.Caller) error {
	_, err := d.settle(ctx, id, func(r *Request) error {
		if !r.open() {
			return ErrSettled
		}
		r.Status, r.DecidedBy, r.Reason, r.Withdrawn = Denied, by.User, "", true
		return nil
	})
	return err
}

// settle stores a decision, and audits it if no call is there to do so.
func (d *Desk) settle(ctx context.Context, id string, decide func(*Request) error) (*Request, error) {
	var shown Info
	r, err := d.update(ctx, id, func(r *Request) error {
		err := decide(r)
		shown = r.Info
		if r.Withdrawn { // nobody need be told of it later
			r.close()
			r.Owed = r.Left && d.Record == nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	d.log.Info("an approval was decided", "id", id, "status", r.State(), "by", r.DecidedBy, "service", r.Service, "task", r.Tool)
	if r.Owed {
		_ = d.broker.Conn().Publish(owedSubject, nil) // gateways also look now and then
	} else if r.Left {
		d.record(r)
	}
	if r.Status == Denied {
		if err := d.flush(); err != nil {
			return nil, fmt.Errorf("it is %s, but a power loss could undo that: %w", r.State(), err)
		}
	}
	r.Info = shown
	return r, nil
}

func (d *Desk) record(r *Request) {
	if d.Record != nil {
		req := r.call()
		r.Note(req.Call)
		req.Args, req.Call.Outcome = nil, r.Outcome() // the call's first line has the arguments
		d.Record(req)
	}
}

// Open lists the requests that are undecided, or approved and not yet used.
func (d *Desk) Open(ctx context.Context) (open []Info, err error) {
	err = d.eachOpen(ctx, func(r *Request) {
		if r.open() {
			open = append(open, r.Info)
		}
	})
	return open, err
}

const (
	// maxArguments is more than a person can read, and less than a NATS message.
	maxArguments = 256 << 10
	// recordRoom is kept free in that message for the rest of a request, and its decision.
	recordRoom = 4 << 10
	// maxFiled is how many new approvals one user may ask for in a minute.
	maxFiled = 60
	// maxOpen is how many a user may have open, so that no one user fills the store.
	maxOpen = 100
)

// An overLimit keeps a user from filing a request for a while.
type overLimit struct {
	limit string
	wait  time.Duration
}

func (e *overLimit) Error() string { return e.limit }

// File returns the open request for a signed-in caller's call, or else the
// refusal. It makes a new request only if mayFile, which may be nil, agrees.
func (d *Desk) File(ctx context.Context, req *service.Request, hold *service.Hold, mayFile func() error) (r *Request, refusal *service.Reply, err error) {
	size := max(len(req.Args), len(hold.Filled)) + req.Answers.Size()
	for _, name := range req.Call.Hosts {
		size += len(name) + len(`"",`)
	}
	if size > maxArguments {
		refusal, err = refuse(req, service.Rejected, "This call needs approval, and its arguments are over the %d bytes that can be shown to an approver.", maxArguments)
		return nil, refusal, err
	}
	if most := int(d.broker.Conn().MaxPayload()) - recordRoom; most > 0 && size+len(req.Caller.Claims) > most {
		refusal, err = refuse(req, service.Rejected, "This call needs approval, and its arguments are over the %d bytes that the broker's max_payload leaves for them.", most)
		return nil, refusal, err
	}
	r, err = d.file(ctx, req, hold, mayFile)
	if over, ok := errors.AsType[*overLimit](err); ok {
		req.Call.Outcome = service.Limited
		refusal, err = service.Throttle(req, over.wait, over.limit)
		return nil, refusal, err
	}
	if err != nil {
		return nil, nil, unavailable(err)
	}
	r.Note(req.Call)
	return r, nil, nil
}

func (d *Desk) file(ctx context.Context, req *service.Request, hold *service.Hold, mayFile func() error) (*Request, error) {
	now := time.Now().UTC()
	draft := Request{Version: version, Caller: req.Caller, Claims: req.Caller.Claims, CallID: req.Call.ID, Started: req.Call.Started, Shown: hold.Shown(), Info: Info{
		Status: Pending, User: req.Caller.User, Method: req.Method, Service: req.Service, Tool: req.Name,
		Arguments: req.Args, Defaults: added(req.Args, hold.Filled), Rule: hold.Rule, Approvers: hold.Approvers, Created: now, Expires: now.Add(hold.Expire),
		Hosts: req.Call.Hosts, Workers: hold.Workers,
	}}
	if len(req.Answers) > 0 {
		draft.Answers = req.Answers.JSON()
	}
	if hold.Preview != nil {
		draft.Preview = &Preview{Arguments: hold.Preview, Running: true}
	}
	// Groups choose the redactions of a shared result.
	c := req.Call
	names := []string{draft.User, string(draft.Method), draft.Service, draft.Tool, c.Job + c.Worker + c.State}
	values := []json.RawMessage{draft.Arguments, draft.Answers, rawjson.Marshal(slices.Sorted(slices.Values(req.Caller.Groups)))}
	digest := hex.EncodeToString(service.Digest(names, values...))
	// An earlier release put the approvers in the digest, and its request may still be open.
	former := hex.EncodeToString(service.Digest(names, append(values, rawjson.Marshal(hold.Approvers))...))
	if r, err := d.openRequestOf(ctx, former); err != nil {
		return nil, err
	} else if r != nil {
		return d.rejoin(ctx, r, c, hold)
	}
	r, isNew, err := d.join(ctx, digest, draft, func() error {
		if mayFile != nil {
			if err := mayFile(); err != nil {
				return err
			}
		}
		return d.admit(ctx, draft.User)
	})
	if err != nil {
		return nil, err
	}
	if !isNew {
		return d.rejoin(ctx, r, c, hold)
	}
	d.used.Store(true)
	d.log.Info("a call awaits approval", "id", r.ID, "user", r.User, "service", r.Service, "task", r.Tool)
	if r.previewing() {
		d.startPreview(ctx, req, r, hold.Webhook)
	} else {
		d.announce(hold.Webhook, r.Info)
	}
	return r, nil
}

// rejoin notes that a call waits for its request again. If the rules have given
// a pending request other approvers, it is announced to them.
func (d *Desk) rejoin(ctx context.Context, r *Request, c *service.Call, hold *service.Hold) (*Request, error) {
	reassigned := func(r *Request) bool { return r.Status == Pending && !slices.Equal(r.Approvers, hold.Approvers) }
	if !r.Left && !reassigned(r) {
		return r, nil
	}
	announce := false
	r, err := d.update(ctx, r.ID, func(r *Request) error {
		announce = reassigned(r)
		if !r.open() {
			return errUnchanged
		}
		if announce {
			r.Approvers = hold.Approvers
		}
		r.CallID, r.Started, r.Left = c.ID, c.Started, false
		return nil
	})
	if err == nil && announce && !r.previewing() {
		d.announce(hold.Webhook, r.Info)
	}
	return r, err
}

// markLeft notes that a call has stopped waiting for an open request.
func (d *Desk) markLeft(ctx context.Context, id string, c *service.Call) (*Request, error) {
	return d.update(ctx, id, func(r *Request) error {
		if !r.open() {
			return errUnchanged
		}
		r.CallID, r.Started, r.Left = c.ID, c.Started, true
		return nil
	})
}

// admit holds a user to the limits on new requests.
func (d *Desk) admit(ctx context.Context, user string) error {
	quota := ratelimit.NewQuota(inventory.RateLimit{Calls: maxFiled, Per: time.Minute})
	if spent, wait := d.filed.Take(user, []*ratelimit.Quota{quota}, time.Now()); spent != nil {
		return &overLimit{fmt.Sprintf("You have asked for over %d approvals in a minute.", maxFiled), wait}
	}
	// Only a user who seems to be at the limit has their requests read.
	ids, err := d.bucket.Names(ctx, userPrefix(user))
	if err != nil || len(ids) < maxOpen {
		return err
	}
	var open []time.Time
	err = d.visit(ctx, ids, func(r *Request) { open = append(open, r.Expires) })
	if err == nil && len(open) >= maxOpen {
		return &overLimit{fmt.Sprintf("You already have %d calls held for approval.", maxOpen), time.Until(slices.MinFunc(open, time.Time.Compare))}
	}
	return err
}
