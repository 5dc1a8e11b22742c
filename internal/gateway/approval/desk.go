package approval

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/inventory"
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
	d.log.Info("an approval was decided", "id", id, "status", decision, "by", by.User, "service", r.Service, "task", r.Tool)
	return r, nil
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
	size := len(req.Args) + req.Answers.Size()
	if size > maxArguments {
		refusal, err = refuse(req, service.Rejected, "This call needs approval, and its arguments are over the %d bytes that can be shown to an approver.", maxArguments)
		return nil, refusal, err
	}
	if most := int(d.broker.Conn().MaxPayload()) - recordRoom; most > 0 && size > most {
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
	req.Call.Approval, req.Call.Approver = r.ID, ""
	return r, nil, nil
}

func (d *Desk) file(ctx context.Context, req *service.Request, hold *service.Hold, mayFile func() error) (*Request, error) {
	now := time.Now().UTC()
	draft := Request{Version: version, Info: Info{
		Status: Pending, User: req.Caller.User, Method: req.Method, Service: req.Service, Tool: req.Name,
		Arguments: req.Args, Rule: hold.Rule, Approvers: hold.Approvers, Created: now, Expires: now.Add(hold.Expire),
	}}
	if len(req.Answers) > 0 {
		draft.Answers = req.Answers.JSON()
	}
	// Groups choose the redactions of a shared result, and new approvers need a new request.
	c := req.Call
	names := []string{draft.User, string(draft.Method), draft.Service, draft.Tool, c.Job + c.Worker + c.State}
	digest := service.Digest(names, draft.Arguments, draft.Answers, rawjson.Marshal(slices.Sorted(slices.Values(req.Caller.Groups))), rawjson.Marshal(hold.Approvers))
	r, isNew, err := d.join(ctx, hex.EncodeToString(digest), draft, func() error {
		if mayFile != nil {
			if err := mayFile(); err != nil {
				return err
			}
		}
		return d.admit(ctx, draft.User)
	})
	if err == nil && isNew {
		d.log.Info("a call awaits approval", "id", r.ID, "user", r.User, "service", r.Service, "task", r.Tool)
		d.announce(hold.Webhook, r.Info)
	}
	return r, err
}

// admit holds a user to the limits on new requests.
func (d *Desk) admit(ctx context.Context, user string) error {
	quota := ratelimit.NewQuota(inventory.RateLimit{Calls: maxFiled, Per: time.Minute})
	if spent, wait := d.filed.Take(user, []*ratelimit.Quota{quota}, time.Now()); spent != nil {
		return &overLimit{fmt.Sprintf("You have asked for over %d approvals in a minute.", maxFiled), wait}
	}
	var open []time.Time
	err := d.eachOpen(ctx, func(r *Request) {
		if r.User == user {
			open = append(open, r.Expires)
		}
	})
	if err == nil && len(open) >= maxOpen {
		return &overLimit{fmt.Sprintf("You already have %d calls held for approval.", maxOpen), time.Until(slices.MinFunc(open, time.Time.Compare))}
	}
	return err
}
