// Package target turns what someone types after list or call into connections:
// a URL, a command, a file or a configured name. The servers of one file appear
// as a single server, in which each name starts with its own server's.
package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A Target is one or more servers, which start when first needed. It is not for
// concurrent use, and must be closed.
type Target struct {
	id      string
	options Options
	servers []*server
	// owners maps each tool and prompt that was listed to its server.
	owners map[listed]*server
	// person is held while someone may be asked something.
	person sync.Mutex
}

type listed struct {
	method service.Method
	name   string
}

// Close ends every connection and child process.
func (t *Target) Close() {
	var all sync.WaitGroup
	for _, s := range t.servers {
		if client := s.client; client != nil {
			s.client = nil
			all.Go(func() { client.Close() })
		}
	}
	all.Wait()
}

// Endpoint returns the target's server, unless it has several.
func (t *Target) Endpoint() (Endpoint, error) {
	if t.merged() {
		return Endpoint{}, errors.New("the file has several servers: name one of them, or give its URL")
	}
	return t.servers[0].find()
}

func (t *Target) merged() bool { return len(t.servers) > 1 }

// prefix gives a name, or with ReadResource a URI, its form in the target.
func (t *Target) prefix(s *server, method service.Method, name string) string {
	if !t.merged() {
		return name
	}
	if scheme, rest, ok := strings.Cut(name, "://"); ok && method == service.ReadResource {
		return scheme + "://" + s.name + "/" + rest
	}
	return s.name + "_" + name
}

// unprefix is the reverse of prefix. It reports whether the name fits the server.
func (t *Target) unprefix(s *server, method service.Method, name string) (string, bool) {
	if !t.merged() {
		return name, true
	}
	if scheme, rest, ok := strings.Cut(name, "://"); ok && method == service.ReadResource {
		rest, ok = strings.CutPrefix(rest, s.name+"/")
		return scheme + "://" + rest, ok
	}
	return strings.CutPrefix(name, s.name+"_")
}

// fitting lists the servers that could have a name, or all if none could.
func (t *Target) fitting(method service.Method, name string) []*server {
	servers := slices.DeleteFunc(slices.Clone(t.servers), func(s *server) bool {
		_, fits := t.unprefix(s, method, name)
		return !fits
	})
	if len(servers) == 0 {
		return t.servers
	}
	return servers
}

// Tools lists the tools. If wanted is not empty, servers that could not have a
// tool of that name are not started.
func (t *Target) Tools(ctx context.Context, wanted string) ([]*service.Tool, error) {
	return gather(ctx, t, service.CallTool, wanted, (*mcp.Client).Tools, func(s *server, tool *service.Tool) (*service.Tool, string) {
		if name := t.prefix(s, service.CallTool, tool.Name); name != tool.Name {
			tool = &service.Tool{Name: name, Def: tool.Def.With("name", rawjson.Quote(name))}
		}
		return tool, tool.Name
	})
}

// Prompts lists the prompts, as Tools does the tools.
func (t *Target) Prompts(ctx context.Context, wanted string) ([]service.Item, error) {
	return t.items(ctx, service.GetPrompt, wanted, (*mcp.Client).Prompts, "name")
}

// Resources lists the resources.
func (t *Target) Resources(ctx context.Context) ([]service.Item, error) {
	return t.items(ctx, service.ReadResource, "", (*mcp.Client).Resources, "uri")
}

// Templates lists the resource templates.
func (t *Target) Templates(ctx context.Context) ([]service.Item, error) {
	return t.items(ctx, service.ReadResource, "", (*mcp.Client).Templates, "uriTemplate")
}

type lister[T any] func(*mcp.Client, context.Context) ([]T, error)

func (t *Target) items(ctx context.Context, method service.Method, wanted string, list lister[service.Item], key string) ([]service.Item, error) {
	return gather(ctx, t, method, wanted, list, func(s *server, item service.Item) (service.Item, string) {
		if name := t.prefix(s, method, item.Name); name != item.Name {
			def, _ := rawjson.Parse(item.Def) // the client has read it before
			item = service.Item{Name: name, Def: def.With(key, rawjson.Quote(name)).JSON()}
		}
		return item, item.Name
	})
}

// gather asks servers in parallel. One that fails is a warning, unless all do.
func gather[T any](ctx context.Context, t *Target, method service.Method, wanted string, list lister[T], rename func(*server, T) (T, string)) ([]T, error) {
	servers := slices.DeleteFunc(slices.Clone(t.fitting(method, wanted)), func(s *server) bool { return t.merged() && s.failure != nil })
	lists, errs := make([][]T, len(servers)), make([]error, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		all.Go(func() {
			errs[i] = t.blame(s, s.do(ctx, func(ctx context.Context, _ *clock) (err error) {
				lists[i], err = list(s.client, ctx)
				return err
			}))
		})
	}
	all.Wait()
	if !slices.Contains(errs, nil) || ctx.Err() != nil {
		return nil, errors.Join(errs...)
	}
	var items []T
	for i, s := range servers {
		if errs[i] != nil {
			t.options.Warnf("%v", errs[i])
		}
		for _, item := range lists[i] {
			if item, name := rename(s, item); t.claim(s, listed{method, name}) {
				items = append(items, item)
			}
		}
	}
	return items, nil
}

// claim gives a name to the first server that lists it.
func (t *Target) claim(s *server, key listed) bool {
	if !t.merged() {
		return true
	}
	if owner := t.owners[key]; owner != nil && owner != s {
		t.options.Warnf("servers %q and %q both give the name %s: rename one of them to reach the second", owner.name, s.name, key.name)
		return false
	}
	if t.owners == nil {
		t.owners = map[listed]*server{}
	}
	t.owners[key] = s
	return true
}

func (t *Target) blame(s *server, err error) error {
	if err == nil || !t.merged() {
		return err
	}
	return fmt.Errorf("server %q: %w", s.name, err)
}

// Call makes a request under the target's names, through as many rounds of
// questions as it takes.
func (t *Target) Call(ctx context.Context, req service.Request, ask service.Ask) (*service.Reply, error) {
	s := t.owners[listed{req.Method, req.Name}]
	if s == nil {
		s = t.fitting(req.Method, req.Name)[0]
	}
	name, fits := t.unprefix(s, req.Method, req.Name)
	if !fits {
		return nil, service.Errorf(service.CodeInvalidParams, "%s does not name one of the file's servers, as in %s", req.Name, t.prefix(s, req.Method, req.Name))
	}
	req.Name, req.Capabilities = name, mcp.WithTasks(json.RawMessage(capabilities))
	reply, err := s.call(ctx, &req, ask)
	return reply, t.blame(s, mcp.WithVisits(err))
}
