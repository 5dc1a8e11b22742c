package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// DefaultTimeout is that of a job that sets none.
const DefaultTimeout = 10 * time.Minute

// maxDepth bounds the nesting of answers, well above any worker's limits.depth.
const maxDepth = 5000

// An Order is a job to submit.
type Order struct {
	// Request is a tool call. The worker gets all of it but its Sink, and may
	// ask what its Capabilities allow.
	Request service.Request
	// Workers are names, or one of [remote.Any] and [remote.All]. None means any.
	Workers []string
	// Timeout counts from submission, or from the release of a held job.
	Timeout time.Duration
	Owner   string
	// Held keeps the job from running until [Client.Release].
	Held bool
	// Note is a small JSON value to store with the job.
	Note json.RawMessage
	// ID is made up unless it is set. The submitter sees to it that it is new.
	ID string
	// Exact, if set, is the only definition of the tool that may run.
	Exact *service.Tool
	// Checked means that the submitter has held the arguments against the schema.
	Checked bool
	// Personal leaves the job to the dispatchers that have a [Lender].
	Personal bool
	// Begun are the workers that run the call already, under [FirstKeys].
	Begun []service.Share
	// Unlisted is the tool, if no catalog has it. Only Begun can then run it.
	Unlisted *service.Tool
	// Allowed, if set, are the only workers that may run a job for any: those that
	// its approver was told of, as [registry.Worker.Among] reads them.
	Allowed []string
}

// Operator is the order for a call by someone who holds the broker's credential.
func Operator(svc, task string, args json.RawMessage, answers bool) Order {
	req := service.Request{Method: service.CallTool, Service: svc, Name: task, Args: args, Caller: service.Caller{Operator: true}, LogLevel: "info"}
	if answers {
		req.Capabilities = json.RawMessage(`{"elicitation":{"form":{}}}`)
	}
	return Order{Request: req}
}

// SplitWorkers reads any, all, or names with commas between them.
func SplitWorkers(text string) (names []string) {
	if text != "" {
		for name := range strings.SplitSeq(text, ",") {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}

// Submit checks an order and stores it. Once it returns the job's id, the job
// will be run, whatever becomes of this process.
func (c *Client) Submit(ctx context.Context, order Order) (id string, err error) {
	target, err := c.check(ctx, &order)
	if err != nil {
		return "", err
	}
	if target.Tool.Secret {
		return "", fmt.Errorf("%s handles credentials, which a job must not store: run it and wait, instead of submitting it", order.Request.Name)
	}
	id = cmp.Or(order.ID, NewID())
	return id, c.store(ctx, id, order, target)
}

// Run submits an order and waits for the job to end, telling a follower of its
// events if one is given. If the context ends first, it cancels the job. A task
// that handles credentials is called directly, and leaves no record.
func (c *Client) Run(ctx context.Context, order Order, f *Follower) (*Job, error) {
	target, err := c.check(ctx, &order)
	if err != nil {
		return nil, err
	}
	if target.Tool.Secret {
		return c.callDirectly(ctx, order, target), nil
	}
	id := NewID()
	w, err := c.watch(id, f)
	if err != nil {
		return nil, err
	}
	defer w.stop()
	var job *Job
	if err = c.store(ctx, id, order, target); err == nil {
		job, err = w.followUntilOverdue(ctx, cmp.Or(order.Timeout, DefaultTimeout))
	}
	if err != nil && ctx.Err() != nil {
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
		if err := c.Cancel(cleanup, id); err != nil && !errors.Is(err, ErrEnded) && !errors.Is(err, ErrUnknown) {
			return nil, fmt.Errorf("%w, and job %s may still run: %w", context.Cause(ctx), id, err)
		}
	}
	return job, err
}

// check also selects the order's hosts, if its tool takes any.
func (c *Client) check(ctx context.Context, order *Order) (*registry.Target, error) {
	if order.Timeout < 0 {
		return nil, service.Errorf(service.CodeInvalidParams, "a job's timeout cannot be negative")
	}
	if order.Unlisted != nil {
		return &registry.Target{Tool: order.Unlisted}, nil
	}
	target, err := c.checkNow(ctx, order)
	// A site that takes the arguments may not have been heard from yet.
	if target != nil && err != nil && c.registry.Settled(ctx) == nil {
		target, err = c.checkNow(ctx, order)
	}
	return target, err
}

// checkNow returns the target even if the arguments are wrong.
func (c *Client) checkNow(ctx context.Context, order *Order) (*registry.Target, error) {
	req := &order.Request
	target, err := c.registry.Resolve(ctx, req.Service, req.Name, order.Workers)
	if err != nil {
		return nil, err
	}
	target.Tool = cmp.Or(order.Exact, target.Tool)
	if req.Args != nil && order.Begun == nil {
		if err = target.Admit(req.Args); err == nil && !rawjson.IsObject(req.Args) {
			err = rawjson.ErrNotObject
		}
	}
	if err == nil && !order.Checked {
		err = c.schemas.Validate(target.Tool, req.Args)
	}
	if err == nil && !target.Each && order.Begun == nil {
		_, err = c.registry.Accepting(target.Sites, req.Name, req.Args)
	}
	if err == nil {
		err = selectHosts(order, target)
	}
	if err != nil {
		return target, service.Errorf(service.CodeInvalidParams, "invalid arguments for %s: %v", req.Name, err)
	}
	return target, nil
}

func (o Order) head(id string) Head {
	return Head{id, o.Request.Service, o.Request.Name, o.Owner, o.Request.Caller.Operator, now(), o.Note}
}

func (c *Client) store(ctx context.Context, id string, order Order, target *registry.Target) (err error) {
	s := spec{Format: format, Head: order.head(id), Repeatable: target.Repeatable, Timeout: cmp.Or(order.Timeout, DefaultTimeout)}
	if at := order.Begun; at != nil {
		s.Begun = &registry.Place{Worker: at[0].Worker, Instance: at[0].Instance}
	}
	c.aim(&s, order, target)
	if order.Personal {
		s.markPersonal()
	}
	sites := target.Sites.Among(order.Allowed)
	s.require(c.narrow(sites, order.Exact, order.Request.Args))
	if order.Request.Hosts != nil {
		s.Format = splitFormat
	}
	prefix := heldPrefix
	if !order.Held {
		prefix, s.Deadline = specPrefix, s.Created.Add(s.Timeout)
	}
	order.Request.Method = service.CallTool
	done, err := c.quota.reserve(ctx, s.Head, jobSize)
	if err != nil {
		return err
	}
	defer done()
	s.Request, err = pack(ctx, c, s.Head, 1, order.Request)
	if err == nil && order.Request.Hosts != nil && !order.Held {
		err = c.divide(ctx, &s, &order.Request, sites.Defining(order.Exact), order.Begun)
	}
	if err == nil {
		err = c.enqueue(ctx, prefix, &s)
	}
	if err != nil && !errors.Is(err, ErrFull) {
		return fmt.Errorf("submitting job %s: %w", id, err)
	}
	return err
}

func (c *Client) callDirectly(ctx context.Context, order Order, target *registry.Target) *Job {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(order.Timeout, DefaultTimeout))
	defer cancel()
	workers := target.Workers
	if accepting, _ := c.registry.Accepting(target.Sites.Present(), order.Request.Name, order.Request.Args); !target.Each && len(accepting) > 0 {
		workers = []*registry.Worker{accepting[0].Worker}
	} else if !target.Each {
		first := max(slices.IndexFunc(workers, (*registry.Worker).Available), 0)
		workers = workers[first : first+1]
	}
	job := &Job{Head: order.head(""), Status: Completed}
	for _, name := range target.Away {
		failure := service.Errorf(service.CodeUnavailable, "worker %s is away, so the task did not run there", name)
		job.Status, job.Runs = Failed, append(job.Runs, Run{Worker: name, Finished: job.Created, Outcome: registry.Outcome{Err: failure}})
	}
	for i, outcome := range c.registry.CallEach(ctx, workers, &order.Request) {
		job.Updated = now()
		job.Runs = append(job.Runs, Run{Worker: workers[i].Name, Started: job.Created, Finished: job.Updated, Outcome: outcome})
		if outcome.Failed() {
			job.Status = Failed
		}
	}
	return job
}

// NewID makes an id that nobody can guess.
func NewID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}
