package registry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// The words that stand for workers in a list of names.
const (
	Any = "any"
	All = "all"
)

// A Target is a tool, and the workers that can run it.
type Target struct {
	Tool    *service.Tool
	Workers []*Worker
	// Each says that all of the workers are to run it, and not just one.
	Each bool
	// Repeatable says that every worker's definition allows running it twice.
	Repeatable bool
	// Away names the expected workers that are to run it too, and are away.
	Away []string
	// Sites is set if they differ, or if any is away. Tool then has the enum values
	// of them all, and Hosts their hosts.
	Sites Sites
	Hosts []hosts.Host
}

// Admit refuses arguments that are past the limits of each of the workers.
func (t *Target) Admit(args json.RawMessage) (err error) {
	for _, w := range t.Workers {
		if err = w.admit(args); err == nil {
			break
		}
	}
	return err
}

func (w *Worker) admit(args json.RawMessage) error {
	info := w.Info()
	if info.maxRequest > 0 && len(args) > info.maxRequest {
		return fmt.Errorf("they are larger than the %d bytes that worker %s takes (limits.request)", info.maxRequest, w.Name)
	}
	return rawjson.Check(args, cmp.Or(info.maxDepth, math.MaxInt))
}

// Hosts lists the workers that offer a service and are not stopping.
func (r *Registry) Hosts(name string) []*Worker {
	return slices.DeleteFunc(r.Workers(), func(w *Worker) bool {
		info := w.Info()
		_, offers := info.Services[name]
		return !offers || info.Draining
	})
}

// Services lists what the workers offer, in order.
func (r *Registry) Services() []string {
	names := map[string]bool{}
	for _, w := range r.Workers() {
		for name := range w.Info().Services {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Resolve finds a tool on the named workers, on [All], or on [Any], which is
// also what no names mean. Its error for a wrong name suggests right ones.
func (r *Registry) Resolve(ctx context.Context, svc, tool string, workers []string) (*Target, error) {
	r.Recall(ctx)
	if !slices.Contains(workers, All) && r.conn.IsConnected() {
		if target, err := r.resolve(ctx, svc, tool, workers); err == nil && target.Hosts == nil && target.Away == nil {
			return target, nil
		}
	}
	if err := r.Settled(ctx); err != nil {
		return nil, err
	}
	if err := r.started(ctx, svc); err != nil {
		return nil, err
	}
	return r.resolve(ctx, svc, tool, workers)
}

// started waits while all the hosts of a service are still starting it.
func (r *Registry) started(ctx context.Context, svc string) error {
	return service.Until(ctx, r.Watch, func() bool {
		hosts := r.Hosts(svc)
		return len(hosts) == 0 || slices.ContainsFunc(hosts, func(w *Worker) bool { return w.Info().Services[svc].State != service.Starting })
	})
}

func (r *Registry) resolve(ctx context.Context, svc, tool string, names []string) (target *Target, err error) {
	target = &Target{Workers: r.Hosts(svc), Each: len(names) > 0 && !slices.Equal(names, []string{Any})}
	away := r.away(svc, target.Workers)
	var allowed []string
	switch all := slices.Equal(names, []string{All}); {
	case len(target.Workers) == 0 && (away == nil || all || !target.Each):
		return nil, r.unhosted(svc, away)
	case all:
		target.Away = away
	case target.Each:
		if target.Workers, target.Away, err = r.named(target.Workers, away, svc, names); err != nil {
			return nil, err
		}
		allowed = names
	}
	for _, w := range target.Workers {
		if target.Tool, err = r.Tool(ctx, w, svc, tool); err == nil {
			break
		}
	}
	if away != nil || !alike(svc, target.Workers) {
		target.unite(r.Sites(ctx, svc).Among(allowed), tool)
	}
	if target.Tool == nil {
		if err == nil {
			err = target.unknownAway(svc, tool)
		}
		if err != nil {
			return nil, err
		}
	}
	target.Repeatable = r.repeatable(ctx, target.Workers, svc, tool) && (target.Away == nil || target.Tool.Repeatable())
	return target, nil
}

// away names the expected workers of a service that are not among its hosts.
func (r *Registry) away(svc string, hosts []*Worker) (names []string) {
	if e := r.expected.Load(); len(e.declared)+len(e.stored) == 0 {
		return nil
	}
	for _, s := range r.WithExpected(svc, nil) {
		if !slices.ContainsFunc(hosts, func(w *Worker) bool { return w.Name == s.Name }) {
			names = append(names, s.Name)
		}
	}
	return names
}

// alike reports whether any of the workers can stand for the others.
func alike(svc string, workers []*Worker) bool {
	return !slices.ContainsFunc(workers, func(w *Worker) bool {
		offer := w.Info().Services[svc]
		return offer.Devices || offer.Digest != workers[0].Info().Services[svc].Digest
	})
}

// unite gives the target the tool and the hosts of its sites together.
func (t *Target) unite(sites Sites, tool string) {
	t.Sites = sites
	for _, s := range slices.Concat(sites.Present(), sites) {
		if first := s.tool(tool); first != nil {
			union := sites.Union(s.Catalog.With([]*service.Tool{first}, s.Catalog.Hosts)).Catalog
			t.Tool, t.Hosts = union.Tools[0], union.Hosts
			return
		}
	}
}

// unknownAway is for a tool that none of the named workers, which are all away,
// is known to have. If nothing is known of one, it is for that worker to judge.
func (t *Target) unknownAway(svc, tool string) error {
	if len(t.Sites) > 0 && !slices.ContainsFunc(t.Sites, func(s Site) bool { return s.Catalog == nil }) {
		return unknownTool(svc, tool, t.Sites[0].Catalog)
	}
	t.Tool = service.NewTool(service.Definition{Name: tool})
	return nil
}

// repeatable asks every worker's definition, since they differ during an
// upgrade. One that cannot be fetched in time counts as not repeatable.
func (r *Registry) repeatable(ctx context.Context, workers []*Worker, svc, tool string) bool {
	return !slices.ContainsFunc(workers, func(w *Worker) bool {
		catalog := r.catalogs.get(w.Info().Services[svc].Digest)
		if catalog == nil {
			soon, cancel := context.WithTimeout(ctx, grace)
			defer cancel()
			if catalog, _ = r.Catalog(soon, w, svc); catalog == nil {
				return true
			}
		}
		t := catalog.Tool(tool)
		return t != nil && !t.Repeatable()
	})
}

// unhosted says why a service has no worker.
func (r *Registry) unhosted(svc string, away []string) error {
	known := r.Services()
	if slices.Contains(known, svc) {
		return service.Errorf(service.CodeUnavailable, "every worker of %s is stopping: start another, or try again", svc)
	}
	err := service.Unknown("service", svc, known)
	if away != nil {
		err = service.Errorf(service.CodeUnavailable, "every worker of %s is away (%s): start one, or aim a job at one by name to wait for it", svc, strings.Join(away, ", "))
	}
	if mismatch := r.mismatch.Load(); mismatch != nil {
		return fmt.Errorf("%w (%s)", err, *mismatch)
	}
	return err
}

// named picks some of a service's hosts, and of its workers that are away.
func (r *Registry) named(hosts []*Worker, away []string, svc string, names []string) (workers []*Worker, awaited []string, err error) {
	for _, name := range names {
		is := func(w *Worker) bool { return w.Name == name }
		switch i := slices.IndexFunc(hosts, is); {
		case name == Any || name == All:
			return nil, nil, service.Errorf(service.CodeInvalidParams, "%q stands alone: give any, all, or a list of workers' names", name)
		case slices.Contains(awaited, name):
		case slices.Contains(away, name):
			awaited = append(awaited, name)
		case i < 0 && slices.ContainsFunc(r.Workers(), is):
			return nil, nil, service.Errorf(service.CodeInvalidParams, "worker %q does not host %s, which is on %q", name, svc, Names(hosts))
		case i < 0:
			return nil, nil, service.Unknown("worker", name, slices.Concat(Names(r.Workers()), away, []string{Any, All}))
		case !slices.Contains(workers, hosts[i]):
			workers = append(workers, hosts[i])
		}
	}
	return workers, awaited, nil
}

// Tool returns a worker's own definition of a tool.
func (r *Registry) Tool(ctx context.Context, w *Worker, svc, tool string) (*service.Tool, error) {
	catalog, err := r.Catalog(ctx, w, svc)
	switch {
	case err != nil:
		return nil, err
	case catalog.Tool(tool) != nil:
		return catalog.Tool(tool), nil
	case catalog.State == service.Down:
		return nil, service.Errorf(service.CodeUnavailable, "service %s is down on worker %s: %s", svc, w.Name, catalog.Error)
	}
	return nil, unknownTool(svc, tool, catalog)
}

func unknownTool(svc, tool string, catalog *service.Catalog) error {
	return service.Errorf(service.CodeInvalidParams, "unknown task %q of service %s%s", tool, svc, names.Hint(tool, catalog.ToolNames()))
}

// Names lists the workers' names.
func Names(workers []*Worker) []string {
	names := make([]string, len(workers))
	for i, w := range workers {
		names[i] = w.Name
	}
	return names
}

// Timeout is the longest that any of the workers gives a call to a service.
func Timeout(name string, workers ...*Worker) (longest time.Duration) {
	for _, w := range workers {
		longest = max(longest, w.Info().Services[name].Timeout)
	}
	return longest
}

// NotRun reports whether an error says that a request certainly did not run.
func NotRun(err error) bool {
	failure, ok := errors.AsType[*service.Error](err)
	return ok && failure.Code == service.CodeUnavailable
}
