// Package approval holds a call until a second person agrees to it, and then
// runs it once. Approvals live in the broker, so any gateway can list, decide
// or finish one.
package approval

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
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
	// Defaults are what the schema and the overrides add to the arguments, each in its place.
	Defaults json.RawMessage `json:"defaults,omitempty"`
	// Hosts are the devices that the call will act on, and Workers where it will run.
	Hosts   []string `json:"hosts,omitempty"`
	Workers []string `json:"workers,omitempty"`
	// Preview, like Defaults, is shown to approvers alone.
	Preview *Preview `json:"preview,omitempty"`
	// Answers are those that the caller sent along with the call.
	Answers   json.RawMessage `json:"answers,omitempty"`
	Rule      string          `json:"rule"`
	Approvers []string        `json:"approvers"`
	Created   time.Time       `json:"created"`
	Expires   time.Time       `json:"expires"`
	DecidedBy string          `json:"decided_by,omitempty"`
	Reason    string          `json:"reason,omitempty"`
	// Withdrawn tells a denial by the caller, or by cancelling its job, from an approver's.
	Withdrawn bool `json:"withdrawn,omitempty"`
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
	// Caller and Decider are as they signed in. An earlier release stored neither.
	Caller  service.Caller `json:"caller,omitzero"`
	Decider service.Caller `json:"decider,omitzero"`
	// Claims are the caller's, for the conditions that choose approvers.
	Claims json.RawMessage `json:"claims,omitempty"`
	// Shown is from [service.Hold.Shown]. An earlier release did not store it.
	Shown string `json:"shown,omitempty"`
	// CallID and Started are those of the call that waited last. Left means that
	// it has gone, so that whoever settles the request writes its audit line.
	CallID  string    `json:"call,omitempty"`
	Started time.Time `json:"started,omitzero"`
	Left    bool      `json:"left,omitempty"`
	// Owed means that a command, which has no audit log, settled it after that.
	// The gateway that retires it writes the line.
	Owed bool `json:"owed,omitempty"`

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

// open reports whether the request may yet let a call run.
func (r *Request) open() bool { return r.joinable() && r.Status != Denied }

// shownTo keeps from the caller the result of a call that nobody has approved,
// and the values that overrides hide.
func (r *Request) shownTo(viewer service.Caller) Info {
	info := r.Info
	if viewer.User == r.User {
		info.Preview, info.Defaults = nil, nil
	}
	return info
}

// call is the held call, with a record of its own.
func (r *Request) call() *service.Request {
	req := &service.Request{Method: r.Method, Service: r.Service, Name: r.Tool, Args: r.Arguments, Hosts: r.Hosts, Caller: r.Caller}
	req.Caller.User, req.Caller.Claims = r.User, r.Claims
	req.Call = &service.Call{ID: cmp.Or(r.CallID, r.ID), Started: cmp.Or(r.Started, r.Created)}
	return req
}

// Note puts who decided what in a call's record, with the hosts and the workers
// that they were shown.
func (r *Request) Note(c *service.Call) {
	c.Hosts, c.Workers = r.Hosts, r.Workers
	c.Rule, c.Approval, c.Approver, c.Decision = r.Rule, r.ID, r.DecidedBy, ""
	switch {
	case r.Withdrawn:
		c.Decision, c.Approver, c.WithdrawnBy = service.DecisionWithdrawn, "", r.DecidedBy
	case r.Status == Denied:
		c.Decision = service.DecisionDenied
	case r.DecidedBy != "": // though it may have expired since
		c.Decision, c.Consent = service.DecisionApproved, service.Consent{By: r.Decider, Approvers: r.Approvers, Shown: r.Shown}
	}
}

// Outcome is that of a call which has not run under the request.
func (r *Request) Outcome() service.Outcome {
	switch {
	case r.Withdrawn:
		return service.Cancelled
	case r.Status == Denied:
		return service.Denied
	case r.Status == Expired:
		return service.Expired
	case r.Status == Approved:
		return service.Unused
	}
	return service.Held
}

// State is the status in a word, which tells a withdrawal from a denial.
func (i Info) State() string {
	if i.Withdrawn {
		return string(service.DecisionWithdrawn)
	}
	return string(i.Status)
}

// added is what filled has and given lacks, or nil. In an array, null keeps the
// place of an element that gains nothing.
func added(given, filled json.RawMessage) json.RawMessage {
	gains := false
	if members, err := rawjson.Parse(filled); err == nil {
		had, _ := rawjson.Parse(given)
		var more rawjson.Object
		for _, m := range members {
			if old := had.Get(m.Name); !rawjson.IsNull(old) {
				m.Value = added(old, m.Value)
			}
			if !rawjson.IsNull(m.Value) {
				more, gains = append(more, m), true
			}
		}
		filled = more.JSON()
	} else if items, err := rawjson.Elements(filled); err == nil {
		had, _ := rawjson.Elements(given)
		for i := range min(len(items), len(had)) {
			if items[i] = added(had[i], items[i]); items[i] != nil {
				gains = true
			} else {
				items[i] = json.RawMessage("null")
			}
		}
		filled = rawjson.Array(items...)
	}
	if !gains {
		return nil
	}
	return filled
}
