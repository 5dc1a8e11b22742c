package approval

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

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

// file returns the open request for a call, making one if there is none.
func (d *Desk) file(ctx context.Context, req *service.Request, terms Terms) (*Request, error) {
	now := time.Now().UTC()
	draft := Request{Version: version, Info: Info{
		Status: Pending, User: req.Caller.User, Method: req.Method, Service: req.Service, Task: req.Name,
		Arguments: req.Args, Rule: terms.Rule, Approvers: terms.Approvers, Created: now, Expires: now.Add(terms.Expire),
	}}
	if len(req.Answers) > 0 {
		draft.Answers = req.Answers.JSON()
	}
	// Groups choose the redactions of a shared result, and new approvers need a new request.
	names := []string{draft.User, string(draft.Method), draft.Service, draft.Task, req.State}
	digest := service.Digest(names, draft.Arguments, draft.Answers, rawjson.Marshal(slices.Sorted(slices.Values(req.Caller.Groups))), rawjson.Marshal(terms.Approvers))
	r, isNew, err := d.join(ctx, hex.EncodeToString(digest), draft, func() error { return d.admit(ctx, draft.User) })
	if err == nil && isNew {
		d.log.Info("a call awaits approval", "id", r.ID, "user", r.User, "service", r.Service, "task", r.Task)
		d.announce(terms.Webhook, r.Info)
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
