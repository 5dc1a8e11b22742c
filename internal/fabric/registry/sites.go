package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Site is one service on one worker, which may be away.
type Site struct {
	Name string
	// Worker is nil if it is not on the broker.
	Worker *Worker
	// Catalog is the last known of a site that is away, or nil if there is none.
	Catalog *service.Catalog
	// Away says why the site can take no call now, or is empty if it can.
	Away string
}

func (s Site) tool(name string) *service.Tool {
	if s.Catalog == nil {
		return nil
	}
	return s.Catalog.Tool(name)
}

// Covered returns the site's definition of a tool if that is exact, less some enum values or none.
func (s Site) Covered(exact *service.Tool) *service.Tool {
	if t := s.tool(exact.Name); t != nil && schema.Covers(exact.Def, t.Def) {
		return t
	}
	return nil
}

// Sites are those of one service, in the order of their names.
type Sites []Site

// Names lists the names of the sites' workers.
func (sites Sites) Names() []string {
	names := make([]string, len(sites))
	for i, s := range sites {
		names[i] = s.Name
	}
	return names
}

// Present leaves out the sites that are away.
func (sites Sites) Present() Sites { return sites.where(func(s Site) bool { return s.Away == "" }) }

func (sites Sites) where(keep func(Site) bool) Sites {
	return slices.DeleteFunc(slices.Clone(sites), func(s Site) bool { return !keep(s) })
}

// Sites lists the workers that host a service, and those that are expected to.
func (r *Registry) Sites(ctx context.Context, svc string) Sites {
	r.Recall(ctx)
	var live Sites
	for _, w := range r.Hosts(svc) {
		catalog := r.Cached(w.Info().Services[svc].Digest)
		if catalog == nil {
			soon, cancel := context.WithTimeout(ctx, recallTime)
			catalog, _ = r.Catalog(soon, w, svc) // then it counts as away
			cancel()
		}
		live = append(live, Site{Name: w.Name, Worker: w, Catalog: catalog})
	}
	return r.WithExpected(svc, live)
}

// AnotherGateway stands for any gateway with its own copy of the service, in a list
// of the workers that may run a call. No worker can have this name.
const AnotherGateway = "another gateway"

// gatewayService is the service that each gateway hosts, and no other worker.
const gatewayService = "fastmcp"

// Among reports whether a list of those that may run a call has the worker. Nil has all.
func (w *Worker) Among(allowed []string) bool {
	_, isGateway := w.Info().Services[gatewayService]
	return allowed == nil || slices.Contains(allowed, w.Name) || isGateway && slices.Contains(allowed, AnotherGateway)
}

// Among keeps the sites that a list allows, as [Worker.Among] reads it.
func (sites Sites) Among(allowed []string) Sites {
	return sites.where(func(s Site) bool {
		return allowed == nil || slices.Contains(allowed, s.Name) || s.Worker != nil && s.Worker.Among(allowed)
	})
}

// Defining marks as away each site that defines a tool otherwise than exact,
// unless that is nil. A site may have fewer enum values.
func (sites Sites) Defining(exact *service.Tool) Sites {
	sites = slices.Clone(sites)
	for i, s := range sites {
		if exact != nil && s.Away == "" && s.Covered(exact) == nil {
			sites[i].Away = fmt.Sprintf("worker %s does not define %s as the gateway does", s.Name, exact.Name)
		}
	}
	return sites
}

// Accepting keeps the sites whose own definition of a tool accepts the
// arguments, and those of which nothing is known. If no definition does, the error says why.
func (r *Registry) Accepting(sites Sites, tool string, args json.RawMessage) (Sites, error) {
	var refusals []string
	accepted := false
	sites = sites.where(func(s Site) bool {
		t := s.tool(tool)
		if t == nil {
			return s.Away != "" && (s.Catalog == nil || s.Catalog.State != service.Ready)
		}
		err := r.inputs.ValidateLoosely(t, args)
		if err != nil {
			refusals = append(refusals, fmt.Sprintf("%s: %v", s.Name, err))
		}
		accepted = accepted || err == nil
		return err == nil
	})
	if !accepted && refusals != nil {
		const shown = 5
		return nil, fmt.Errorf("no one worker accepts them (%s)", strings.Join(refusals[:min(len(refusals), shown)], "; "))
	}
	return sites, nil
}

// Accepts reports whether a worker's own definition of a tool accepts the arguments.
func (r *Registry) Accepts(ctx context.Context, w *Worker, svc, tool string, args json.RawMessage) bool {
	t, err := r.Tool(ctx, w, svc, tool)
	return err == nil && r.inputs.ValidateLoosely(t, args) == nil
}

// Unavailable is the error for a call that only these sites, which are all away, could run.
func (sites Sites) Unavailable() *service.Error {
	reasons := make([]string, len(sites))
	for i, s := range sites {
		reasons[i] = s.Away
	}
	return service.Errorf(service.CodeUnavailable, "the call did not run: %s", cmp.Or(strings.Join(reasons, ", and "), "no worker that may run it is there now"))
}

// A Union is what the sites of a service offer together.
type Union struct {
	Catalog *service.Catalog
	// Varied has the tools that some site defines otherwise, if only by an enum.
	Varied map[string]bool
	// Differences describe all but those in an enum, at the sites that are present.
	Differences []string
}

// Union adds to a catalog the hosts of every site, and the enum values of each
// tool that is otherwise the same there.
func (sites Sites) Union(first *service.Catalog) Union {
	u := Union{Catalog: first, Varied: map[string]bool{}}
	tools, all := slices.Clone(first.Tools), slices.Clone(first.Hosts)
	for _, s := range sites {
		if s.Catalog == nil || s.Catalog == first || !s.Catalog.Listed() || !first.Listed() {
			continue
		}
		all = append(all, s.Catalog.Hosts...)
		if differences := u.add(tools, s); s.Away == "" {
			u.Differences = append(u.Differences, differences...)
		}
	}
	if len(all) > len(first.Hosts) {
		slices.SortFunc(all, compareHosts)
		all = slices.CompactFunc(all, func(a, b hosts.Host) bool { return compareHosts(a, b) == 0 })
		u.Differences = append(u.Differences, namesakes(all)...)
	}
	if len(all) != len(first.Hosts) || !slices.Equal(tools, first.Tools) {
		u.Catalog = first.With(tools, all)
	}
	return u
}

// namesakes describes the names that sorted hosts give to different devices.
func namesakes(all []hosts.Host) (differences []string) {
	for i := 1; i < len(all); i++ {
		if a, b := all[i-1], all[i]; a.Name == b.Name && a.Address != b.Address {
			differences = append(differences, fmt.Sprintf("the host %s is %s on one worker and %s on another", a.Name, a.Address, b.Address))
		}
	}
	return differences
}

func compareHosts(a, b hosts.Host) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Address, b.Address), cmp.Compare(a.Hostname, b.Hostname), cmp.Compare(a.Platform, b.Platform), slices.Compare(a.Groups, b.Groups))
}

// add widens tools, which are in the order of the union's first catalog, by a site's.
func (u *Union) add(tools []*service.Tool, s Site) (differences []string) {
	say := func(tool, how string) {
		differences = append(differences, fmt.Sprintf("%s on worker %s %s", tool, s.Name, how))
	}
	for i, t := range u.Catalog.Tools {
		theirs := s.Catalog.Tool(t.Name)
		if theirs == nil {
			u.Varied[t.Name] = true
			say(t.Name, "is missing")
			continue
		}
		if parts := differing(t, theirs); parts != nil {
			say(t.Name, "differs from what is published, in "+strings.Join(parts, ", "))
		}
		if schema.Covers(t.Def, theirs.Def) && schema.Covers(theirs.Def, t.Def) {
			continue
		}
		u.Varied[t.Name] = true
		if def, ok := schema.Union(tools[i].Def, theirs.Def); ok {
			tools[i] = new(*t)
			tools[i].Def = def
		}
	}
	for _, t := range s.Catalog.Tools {
		if u.Catalog.Tool(t.Name) == nil && !t.Private {
			say(t.Name, "is not published, as the worker that is shown lacks it")
		}
	}
	return differences
}

// differing names the parts in which two tools differ, other than by an enum.
func differing(a, b *service.Tool) (parts []string) {
	members := func(t service.Tool) rawjson.Object {
		def := t.Def
		t.Def = nil
		rest, _ := rawjson.Parse(rawjson.Marshal(t))
		return slices.Concat(def, rest.Without("name", "def"))
	}
	first, second := members(*a), members(*b)
	for _, m := range slices.Concat(first, second) {
		x, y := first.Get(m.Name), second.Get(m.Name)
		if bytes.Equal(x, y) || slices.Contains(parts, m.Name) {
			continue
		}
		if _, ok := schema.Union(rawjson.Object{{Name: m.Name, Value: x}}, rawjson.Object{{Name: m.Name, Value: y}}); !ok {
			parts = append(parts, m.Name)
		}
	}
	return parts
}
