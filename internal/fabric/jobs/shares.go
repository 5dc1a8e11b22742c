package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// A job for a devices service has one run for each share of its hosts. So each
// host is sent at most once, as any run is.

// splitFormat is that of such a job. An earlier release would run it on other hosts.
const splitFormat = 2

// A split is how a job's hosts are divided.
type split struct {
	// Shares is a list of [service.Share], one for each run.
	Shares payload `json:"shares"`
	// Merged means that the job has one result, and not one for each worker.
	Merged bool `json:"merged,omitempty"`
	// Instances, by run, are those that had their shares when the call became a job.
	Instances []string `json:"instances,omitempty"`
}

// selectHosts sets the hosts of an order that has none, from those of all its sites.
func selectHosts(order *Order, target *registry.Target) error {
	if order.Request.Hosts != nil || target.Hosts == nil {
		return nil
	}
	filter, err := hosts.ParseFilter(order.Request.Args)
	if err == nil {
		order.Request.Hosts, err = filter.Select(target.Hosts)
		if err != nil && target.Each {
			err = fmt.Errorf("on %s, %w", strings.Join(target.Sites.Names(), ", "), err)
		}
	}
	return err
}

// divide gives a job its runs. Shares is nil unless it has begun.
func (c *Client) divide(ctx context.Context, s *spec, req *service.Request, sites registry.Sites, shares []service.Share) (err error) {
	route, begun := s.route(), shares != nil
	if !begun {
		shares = sites.Divide(req.Args, req.Hosts)
		if route.Allowed == nil {
			shares = append(shares, sites.Unheard(req.Args, req.Hosts)...)
		}
	}
	s.Split, s.Workers = &split{Merged: len(s.Workers) == 0}, nil
	for i, share := range shares {
		if s.Workers = append(s.Workers, share.Worker); begun {
			s.Split.Instances = append(s.Split.Instances, share.Instance)
		}
		if slices.Contains(route.Wait, share.Worker) && share.Hosts != nil {
			shares[i].Away = ""
		}
	}
	s.Split.Shares, err = c.packJSON(ctx, s.ID, 2, rawjson.Marshal(shares))
	return err
}

func (c *Client) sharesOf(ctx context.Context, s *split, runs int) ([]service.Share, error) {
	shares, err := unpack[[]service.Share](ctx, c, s.Shares)
	if err == nil && len(shares) != runs {
		return nil, errors.New("the stored job is damaged: its runs do not match its hosts")
	}
	return shares, err
}

// merge makes one run of those of a job that has ended, under all their workers' names.
func (c *Client) merge(ctx context.Context, r *record, job *Job) error {
	shares, err := c.sharesOf(ctx, r.Split, len(job.Runs))
	if err != nil {
		return err
	}
	var merged Run
	var workers []string
	var outcomes []registry.Outcome
	for _, run := range job.Runs {
		if outcomes = append(outcomes, run.Outcome); run.Worker != "" {
			workers = append(workers, run.Worker)
		}
		if !run.Started.IsZero() && (merged.Started.IsZero() || run.Started.Before(merged.Started)) {
			merged.Started = run.Started
		}
		if run.Finished.After(merged.Finished) {
			merged.Finished = run.Finished
		}
	}
	merged.Worker, merged.Reply = strings.Join(workers, ","), registry.Join(shares, outcomes)
	job.Runs = []Run{merged}
	return nil
}

// loadShares readies a runner for a job whose hosts are divided.
func (r *runner) loadShares(ctx context.Context) (err error) {
	if r.spec.Split == nil {
		return nil
	}
	r.shares, err = r.client.sharesOf(ctx, r.spec.Split, len(r.spec.Workers))
	total := 0
	for _, share := range r.shares {
		total += len(share.Hosts)
	}
	r.tally = registry.NewTally(total)
	return err
}

// A route says which workers may run a job, and what to do if one is away.
type route struct {
	// Allowed is as in an [Order].
	Allowed []string `json:"allowed,omitempty"`
	// Wait has the workers that it waits for, and Away those that a fan-out does not.
	Wait []string `json:"wait,omitempty"`
	Away []string `json:"away,omitempty"`
	// Varied means that its sites did not all offer the same when it was submitted.
	Varied bool `json:"varied,omitempty"`
}

func (s *spec) route() (r route) {
	if s.More != nil {
		_ = json.Unmarshal(s.More, &r) // a later release's other fields do not matter
	}
	return r
}

// aim sets the workers of a new job.
func (c *Client) aim(s *spec, order Order, target *registry.Target) {
	r := route{Allowed: order.Allowed, Varied: target.Sites != nil}
	switch {
	case len(order.Allowed) == 1 && order.Request.Hosts == nil:
		if r.Wait = order.Allowed; !order.Held { // a held job has no worker until its release
			s.Workers = order.Allowed
		}
	case slices.Equal(order.Workers, []string{registry.All}):
		s.Workers, r.Away = slices.Concat(registry.Names(target.Workers), target.Away), target.Away
	case target.Each:
		s.Workers = slices.Concat(registry.Names(target.Workers), target.Away)
		r.Wait = slices.DeleteFunc(slices.Clone(s.Workers), func(name string) bool { return !c.registry.Expects(name, s.Service) })
	}
	if r.Varied || len(r.Allowed)+len(r.Wait)+len(r.Away) > 0 {
		s.More = rawjson.Marshal(r)
	}
}

// narrow is the definition that a job which is held to exact must find: that of
// a site which takes its arguments, since exact may be the union of several.
func (c *Client) narrow(sites registry.Sites, exact *service.Tool, args json.RawMessage) *service.Tool {
	if exact == nil {
		return nil
	}
	sites, _ = c.registry.Accepting(sites, exact.Name, args) // if none does, the job waits for one that has exact
	for _, s := range slices.Concat(sites.Present(), sites) {
		if t := s.Covered(exact); t != nil {
			return t
		}
	}
	return exact
}
