package router

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// PlaceHeld is the step of the chain that settles where a call will run once it
// is approved, so that its approver can be told.
func PlaceHeld(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		reply, err := next(ctx, req)
		s, routes := req.Call.Service.(routed)
		if err != nil || reply.Hold == nil || !routes {
			return reply, err
		}
		hold := *reply.Hold
		if hold.Workers, err = s.place(ctx, req); err != nil {
			return refusal(req, err)
		}
		return &service.Reply{Hold: &hold}, nil
	}
}

func (s routed) place(ctx context.Context, req *service.Request) (workers []string, err error) {
	r, c := s.router, req.Call
	here := []string{r.self.Name(), registry.AnotherGateway}
	switch {
	case c.Worker != "":
		return []string{c.Worker}, nil
	case onAll(req):
		sites, err := s.fanOut(ctx, req)
		return sites.Names(), err
	case s.runsHere(req):
		return here, nil
	case req.Hosts != nil:
		return s.holders(ctx, req), nil
	}
	sites, err := s.eligible(ctx, req)
	switch present := sites.Present(); {
	case err != nil:
		return nil, err
	case len(sites) == 0:
		return nil, sites.Unavailable()
	case len(present) == 0: // it may be back by the time of the decision
		return sites.Names()[:1], nil
	case slices.ContainsFunc(present, r.isSelf):
		return here, nil
	default:
		hosts := hostsOf(present)
		return []string{hosts[pick(hosts, req, rand.Uint32())].worker.Name}, nil
	}
}

// holders names the sites that have any of a call's hosts.
func (s routed) holders(ctx context.Context, req *service.Request) []string {
	sites, names := s.router.registry.Sites(ctx, req.Service), []string{}
	for _, holders := range sites.Holders(req.Args, req.Hosts) {
		for _, h := range holders {
			names = append(names, sites[h.Site].Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *Router) isSelf(s registry.Site) bool {
	return s.Worker != nil && s.Worker.Instance == r.self.Instance()
}

func onAll(req *service.Request) bool {
	return req.Call.Tool != nil && req.Call.Tool.OnAll && req.Method == service.CallTool
}

// varies reports whether it matters which site gets a call.
func (s routed) varies(req *service.Request) bool {
	v := s.view()
	return v != nil && req.Method == service.CallTool && (v.Varied[req.Name] || req.Hosts != nil)
}

// runsHere reports whether this process's copy of the service will do, whatever other sites there are.
func (s routed) runsHere(req *service.Request) bool {
	_, remote := s.Service.(*pool)
	told := req.Call.Workers
	return !remote && !s.varies(req) && (told == nil || slices.Contains(told, s.router.self.Name()) || slices.Contains(told, registry.AnotherGateway))
}

// sites are those that the call's approval allows. One that the lock keeps it from is away.
func (s routed) sites(ctx context.Context, req *service.Request) registry.Sites {
	sites := s.router.registry.Sites(ctx, req.Service).Among(req.Call.Workers)
	if req.Call.Exact && req.Method == service.CallTool {
		sites = sites.Defining(req.Call.Tool)
	}
	return sites
}

// eligible lists the sites that may take a call, now or when they are back.
func (s routed) eligible(ctx context.Context, req *service.Request) (registry.Sites, error) {
	return s.accepting(s.sites(ctx, req), req)
}

func (s routed) accepting(sites registry.Sites, req *service.Request) (registry.Sites, error) {
	if !s.varies(req) {
		return sites, nil
	}
	sites, err := s.router.registry.Accepting(sites, req.Name, req.Args)
	if err != nil {
		return nil, service.Errorf(service.CodeInvalidParams, "invalid arguments for %s: %v", req.Name, err)
	}
	return sites, nil
}

// refusal makes a tool error of arguments that no site accepts, as a service would.
func refusal(req *service.Request, err error) (*service.Reply, error) {
	if failure := service.AsError(err); failure.Code == service.CodeInvalidParams && req.Method == service.CallTool {
		return service.Refuse(service.BadArguments, "%s", failure.Message), nil
	}
	return nil, err
}

// callEligible runs a call that not every site may take: here if it can, and else on one other.
func (s routed) callEligible(ctx context.Context, req *service.Request) (*service.Reply, error) {
	r := s.router
	sites, err := s.eligible(ctx, req)
	if err == nil && len(sites.Present()) == 0 && r.registry.Settled(ctx) == nil { // they may be on their way
		sites, err = s.eligible(ctx, req)
	}
	switch present := sites.Present(); {
	case err != nil:
		return refusal(req, err)
	case len(sites) == 0 && req.Call.Workers != nil:
		return nil, service.Errorf(service.CodeUnavailable, "the call did not run: it was approved for worker %s, which is away", req.Call.Workers[0])
	case len(present) == 0:
		return nil, sites.Unavailable()
	case slices.ContainsFunc(present, r.isSelf):
		return r.callLocal(ctx, req, service.Route(r.local))
	default:
		return r.callOneOf(ctx, hostsOf(present), req, rand.Uint32())
	}
}

func hostsOf(sites registry.Sites) []host {
	hosts := make([]host, len(sites))
	for i, s := range sites {
		hosts[i] = host{s.Worker, s.Catalog}
	}
	return hosts
}
