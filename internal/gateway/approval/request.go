// Package approval holds a call until a second person agrees to it, and then
// runs it once. Approvals live in the broker, so any gateway can list, decide
// or finish one.
package approval

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// version is the format of a stored request.
const version = 1

// A Status is how far a request has come.
type Status string

// The statuses of a request.
const (
	Pending  Status = "pending"
	Approved Status = "approved"
	Denied   Status = "denied"
	Expired  Status = "expired"
)

// Info is what the routes, the commands and the webhook show of a request.
type Info struct {
	ID        string          `json:"id"`
	Status    Status          `json:"status"`
	User      string          `json:"user"`
	Method    service.Method  `json:"method"`
	Service   string          `json:"service"`
	Tool      string          `json:"task"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Answers are those that the caller sent along with the call.
	Answers   json.RawMessage `json:"answers,omitempty"`
	Rule      string          `json:"rule"`
	Approvers []string        `json:"approvers"`
	Created   time.Time       `json:"created"`
	Expires   time.Time       `json:"expires"`
	DecidedBy string          `json:"decided_by,omitempty"`
	Reason    string          `json:"reason,omitempty"`
}

// A Request is one exact call that needs approval, as it is stored.
type Request struct {
	Version int `json:"v"`
	Info
	// Closed means that the call has run, or that its caller knows of the
	// denial. The same call then needs a new approval.
	Closed bool `json:"closed,omitempty"`
	// Claimed means that the task which waited for it has heard the decision,
	// and Granted that the approval went to that task.
	Claimed bool `json:"claimed,omitempty"`
	Granted bool `json:"granted,omitempty"`

	revision uint64
}

// The reasons that a request cannot be decided.
var (
	ErrNotFound  = errors.New("no such approval: toolfab approval list shows those that are pending")
	ErrForbidden = errors.New("you cannot decide this approval")
	ErrSettled   = errors.New("the approval is no longer pending")
)

// MayDecide reports whether someone is an approver other than the caller.
func (r *Request) MayDecide(c service.Caller) bool {
	return c.User != r.User && inventory.Among(c, r.Approvers, r.Approvers)
}

// joinable reports whether an identical call belongs to this request.
func (r *Request) joinable() bool { return !r.Closed && time.Now().Before(r.Expires) }
