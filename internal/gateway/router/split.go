package router

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// A splitCall is a call to a devices service, whose hosts are at several sites.
type splitCall struct {
	*Router
	req   *service.Request
	sites registry.Sites
	tally *registry.Tally
}

// split gives each site its share of a call's hosts, and joins the results.
func (s routed) split(ctx context.Context, req *service.Request) (*service.Reply, error) {
	r := s.router
	c := splitCall{Router: r, req: req, sites: s.sites(ctx, req), tally: registry.NewTally(len(req.Hosts))}
	if len(c.sites.Present()) < len(c.sites) && r.registry.Settled(ctx) == nil { // they may be on their way
		c.sites = s.sites(ctx, req)
	}
	shares := c.sites.Divide(req.Args, req.Hosts)
	if req.Call.Workers == nil { // else its hosts are those that were approved, and no others
		shares = append(shares, c.sites.Unheard(req.Args, req.Hosts)...)
	}
	ctx, cancel := withTimeout(ctx, req.Service, r.registry.Hosts(req.Service)...)
	defer cancel()
	outcomes, task := c.runOrHandOver(ctx, shares)
	if task != nil {
		return task, nil
	}
	for tried := 0; tried < len(shares); {
		more := c.redivide(shares[tried:], outcomes[tried:])
		tried = len(shares)
		shares, outcomes = append(shares, more...), append(outcomes, c.run(ctx, ctx, more, nil)...)
	}
	return c.join(shares, outcomes), nil
}

// redivide takes from each share that certainly did not run the hosts that
// another site can reach, and returns their new shares.
func (c *splitCall) redivide(shares []service.Share, outcomes []registry.Outcome) []service.Share {
	var left []string
	for i, share := range shares {
		if failure := outcomes[i].Err; failure != nil && share.Away == "" && registry.NotRun(failure) {
			left = append(left, share.Hosts...)
			c.sites[slices.Index(c.sites.Names(), share.Worker)].Away = failure.Message
		}
	}
	more := slices.DeleteFunc(c.sites.Divide(c.req.Args, left), func(s service.Share) bool { return s.Away != "" })
	for _, moved := range more {
		for i := range shares {
			shares[i].Hosts = slices.DeleteFunc(shares[i].Hosts, func(name string) bool { return slices.Contains(moved.Hosts, name) })
		}
	}
	return more
}

// join leaves out the shares that have given all their hosts away, and counts those that never ran.
func (c *splitCall) join(shares []service.Share, outcomes []registry.Outcome) *service.Reply {
	for i := range slices.Backward(shares) {
		if failure := outcomes[i].Err; len(shares[i].Hosts) == 0 && shares[i].Away == "" {
			shares, outcomes = slices.Delete(shares, i, i+1), slices.Delete(outcomes, i, i+1)
		} else if failure != nil && registry.NotRun(failure) {
			_, finish := c.count(shares[i])
			finish()
		}
	}
	return registry.Join(shares, outcomes)
}

func (c *splitCall) count(share service.Share) (sink func(service.Notice), finish func()) {
	if sink, finish = c.tally.Share(len(share.Hosts), c.req.Notify); c.req.Meta.Get("progressToken") == nil {
		finish = func() {}
	}
	return sink, finish
}

// runOrHandOver runs the shares under a job's keys if the call may become one,
// and returns its task if it has.
func (c *splitCall) runOrHandOver(ctx context.Context, shares []service.Share) (outcomes []registry.Outcome, task *service.Reply) {
	h := c.req.Call.Handover
	if h == nil {
		return c.run(ctx, ctx, shares, nil), nil
	}
	task = handOver(ctx, h, c.req, shares, func(wait context.Context) { outcomes = c.run(ctx, wait, shares, h.Key) })
	for i, share := range shares {
		if task == nil && share.Away == "" {
			c.registry.Forget(share.Worker, share.Instance, h.Key(i))
		}
	}
	return outcomes, task
}

// run runs shares at once, until the deadline of call, and waits until wait ends. Key may be nil.
func (c *splitCall) run(call, wait context.Context, shares []service.Share, key func(int) string) []registry.Outcome {
	deadline, _ := call.Deadline()
	outcomes := make([]registry.Outcome, len(shares))
	var calls sync.WaitGroup
	for i, share := range shares {
		if share.Away != "" {
			outcomes[i].Err = service.Errorf(service.CodeUnavailable, "%s", share.Away)
			continue
		}
		name := ""
		if key != nil {
			name = key(i)
		}
		calls.Go(func() { outcomes[i] = c.runShare(wait, share, name, deadline) })
	}
	calls.Wait()
	return outcomes
}

func (c *splitCall) runShare(ctx context.Context, share service.Share, key string, deadline time.Time) registry.Outcome {
	sink, finish := c.count(share)
	part := *c.req
	part.Hosts, part.Capabilities = share.Hosts, nil
	if part.Sink != nil {
		part.Sink = sink
	}
	w := c.sites[slices.Index(c.sites.Names(), share.Worker)].Worker
	reply, err := c.registry.CallOnce(ctx, w, &part, key, deadline)
	if !registry.NotRun(err) && ctx.Err() == nil {
		finish()
	}
	if err != nil && ctx.Err() != nil {
		err = service.Errorf(service.CodeOutcomeUnknown, "worker %s did not answer, and the outcome is unknown: %v", share.Worker, err)
	}
	return registry.NewOutcome(reply, err)
}
