package gateway

import (
	"context"
	"time"

	"github.com/toolfab/toolfab/internal/gateway/accounts"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/ranking"
	"github.com/toolfab/toolfab/internal/gateway/router"
	"github.com/toolfab/toolfab/internal/gateway/tasks"
	"github.com/toolfab/toolfab/internal/service"
)

// ChainParts are what the steps of the chain belong to.
type ChainParts struct {
	Guard *guard.Guard
	// Ranker may be nil.
	Ranker *ranking.Ranker
	// Gate, Tasks and Accounts are nil if there is no broker.
	Gate     *auth.Gate
	Tasks    *tasks.Tasks
	Accounts *accounts.Accounts
	// Telemetry measures each round, with its wait for approval.
	Telemetry []service.Middleware
}

// NewChain lists what a request meets between its door and its service. The
// request must have a record. A new guard is one more line here.
func NewChain(p ChainParts) service.Handler {
	g := p.Guard
	chain := service.Chain(callService,
		g.Find,           // the tool and the rules, once
		p.Tasks.Require,  // a tool that runs only as a task needs a client that takes one
		g.Audit().Record, // one line for each call
		g.Seal,           // the record between rounds
		p.Gate.Refuse,    // a user who was disabled while the call waited
		g.Judge,          // overrides, policy, the lock, conditions, call guardrails
		g.Limit,          // rate limits
		p.Accounts.Lend,  // the caller's own credentials, or a link to connect
		router.PlaceHeld, // where a held call will run
		g.Approve,        // may answer with a Hold
		p.Ranker.Learn,   // which tool a search led to
		g.FilterResults,  // result guardrails, on the way back
		p.Tasks.Run,      // may answer with a task
	)
	p.Tasks.WatchApprovals(chain)
	return service.Chain(dismissUnasked(p.Gate.Interrupt(p.awaitApproval(chain))), p.Telemetry...)
}

// callService is the end of the chain. With a broker, the service is the
// router's, which chooses the worker.
func callService(ctx context.Context, req *service.Request) (*service.Reply, error) {
	c := req.Call
	if c.Service == nil {
		return nil, service.NotRunning(req.Service)
	}
	reply, err := c.Service.Handle(ctx, req)
	if err != nil {
		return nil, err
	}
	c.State, c.Parked = reply.State, reply.Parked
	if err := req.Memory.Cover(reply.Result.Size()); err != nil {
		return nil, err
	}
	return reply, nil
}

// awaitApproval takes each call that the chain holds, and either waits with it
// or stores it as a task. Once approved, the call enters the chain again.
func (p ChainParts) awaitApproval(chain service.Handler) service.Handler {
	desk := p.Guard.Approvals()
	if desk != nil {
		desk.Chain = dismissUnasked(askingNothing(chain))
	}
	hold := func(ctx context.Context, req *service.Request, hold *service.Hold) (*service.Reply, error) {
		if p.Tasks.Holds(req) {
			return p.Tasks.Hold(ctx, req, hold, chain)
		}
		var deadline time.Time
		if hold.Wait > 0 {
			deadline = time.Now().Add(hold.Wait)
		}
		r, refusal, err := desk.File(ctx, req, hold, nil)
		if r == nil {
			return refusal, err
		}
		if r.Status != approval.Pending { // there is nothing to wait for, however slow the broker is
			deadline = time.Time{}
		}
		if req.Door.Script == nil || r.Status != approval.Pending {
			return desk.Wait(ctx, req, r.ID, deadline, chain)
		}
		resume := req.Door.Script.Held()
		defer resume()
		return desk.Wait(ctx, req, r.ID, deadline, func(ctx context.Context, req *service.Request) (*service.Reply, error) {
			resume()
			return chain(ctx, req)
		})
	}
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		reply, err := chain(ctx, req)
		if err == nil && reply.Hold != nil {
			reply, err = hold(ctx, req, reply.Hold)
			p.Guard.Audit().End(ctx, req, reply, err) // unless it entered the chain again
		}
		return reply, err
	}
}

// askingNothing fails a preview that asks a question, as nobody is there to answer.
func askingNothing(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		reply, err := next(ctx, req)
		if err == nil && reply.NeedsInput() {
			return service.Failure("the tool asked a question"), nil
		}
		return reply, err
	}
}

// dismissUnasked owns a call that is parked at a question. Whichever step keeps
// the question from the caller, or the answer from the service, the call ends.
func dismissUnasked(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		reply, err := next(ctx, req)
		if c := req.Call; c.Parked && c.Service != nil && (err != nil || !reply.NeedsInput()) {
			parked := *req
			parked.State = c.State
			service.Dismiss(ctx, c.Service.Handle, parked)
		}
		return reply, err
	}
}
