package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	searchName = "search_tools"
	// maxNamed bounds the services that the description names.
	maxNamed = 40
)

const searchInput = `{"type":"object","properties":{` +
	`"query":{"type":"string","maxLength":4000,"description":"What the tool should do, in a few words, or its name."},` +
	`"limit":{"type":"integer","minimum":1,"maximum":100,"default":5,"description":"How many tools to return at most."},` +
	`"service":{"type":"string","description":"Search only this service."},` +
	`"format":{"type":"string","enum":["json","typescript"],"description":"typescript gives compact signatures in place of schemas."}` +
	`},"required":["query"],"additionalProperties":false}`

const searchOutput = `{"type":"object","properties":{"tools":{"type":"array","items":{"type":"object"}}},"required":["tools"]}`

// searches reports whether search stands for a view's list, given the gateway's settings.
func searches(v *publish.View, settings *inventory.Gateway) bool {
	if name, ok := v.Scope().Toolset(); ok && settings.Toolsets[name].Search != nil {
		return *settings.Toolsets[name].Search
	}
	return settings.Search && v.Scope().Merges()
}

// searchMenu stands for a list of tools: search_tools, call_tool and the pinned ones.
func (s *Service) searchMenu(v *publish.View, pinned inventory.Selection) []*publish.Entry {
	s.indexes.start(func() { v.SearchIndex() })
	tools := v.Entries(publish.Tools)
	listed := []*publish.Entry{publish.Own(s, searchDefinition(servicesOf(tools))), s.callTool}
	for _, e := range tools {
		if pinned.Covers(e.Service, e.Tool) {
			listed = append(listed, e)
		}
	}
	return listed
}

func servicesOf(tools []*publish.Entry) (services []string) {
	for _, e := range tools {
		if n := len(services); n == 0 || services[n-1] != e.Service {
			services = append(services, e.Service)
		}
	}
	return services
}

func searchDefinition(services []string) *service.Tool {
	description := "Find tools by what they do. Most of this server's tools are not listed: search for one, then run it with " +
		callName + ". Returns their definitions, the best match first."
	if len(services) > maxNamed {
		description += fmt.Sprintf(" Services: %s and %d more.", strings.Join(services[:maxNamed], ", "), len(services)-maxNamed)
	} else if len(services) > 0 {
		description += " Services: " + strings.Join(services, ", ") + "."
	}
	t := service.NewTool(service.Definition{
		Name: searchName, Description: description, InputSchema: json.RawMessage(searchInput), OutputSchema: json.RawMessage(searchOutput),
		Hints: service.Hints{Title: "Search tools", ReadOnly: new(true), Idempotent: new(true), OpenWorld: new(false)},
	})
	t.Own = true
	return t
}

func (s *Service) search(_ context.Context, req *service.Request) (*service.Reply, error) {
	args, _ := rawjson.Parse(req.Args) // checked against the schema
	query, only := strings.TrimSpace(args.Text("query")), args.Text("service")
	limit, _ := strconv.Atoi(string(args.Get("limit")))
	view := s.Gateway.View(publish.Scope(req.Door.Scope), req.Caller)
	tools := view.Entries(publish.Tools)
	if only != "" && !slices.Contains(servicesOf(tools), only) {
		return service.Refuse(service.BadArguments, "unknown service %.100q%s", only, names.Hint(only, servicesOf(tools))), nil
	}
	within := func(e *publish.Entry) bool { return (only == "" || e.Service == only) && e.Tool.ForModel() }
	hits, err := s.Ranker.Search(view, req.Caller, query, limit, func(e *publish.Entry) bool { return e.Name != query && within(e) })
	if err != nil {
		return service.Refuse(service.BadArguments, "%v", err), nil
	}
	if named := slices.IndexFunc(tools, func(e *publish.Entry) bool { return e.Name == query && within(e) }); named >= 0 {
		hits = slices.Insert(hits, 0, tools[named])
	}
	var found []json.RawMessage
	for _, hit := range hits[:min(len(hits), limit)] {
		if args.Text("format") == "typescript" {
			found = append(found, signatureOf(hit))
		} else {
			found = append(found, hit.Def(false).JSON())
		}
	}
	return service.Structured(rawjson.Object{{Name: "tools", Value: rawjson.Array(found...)}}.JSON()), nil
}

// signatureOf describes a tool as a script calls it, so its value is not wrapped.
func signatureOf(e *publish.Entry) json.RawMessage {
	value := "unknown"
	if output := e.Tool.OutputSchema(); output != nil {
		value = schema.TypeScript(output, false)
	}
	signature := fmt.Sprintf("call_tool(%s, args: %s): Promise<%s>", rawjson.Quote(e.Name), schema.TypeScript(e.InputSchema(), true), value)
	return rawjson.Object{
		{Name: "name", Value: rawjson.Quote(e.Name)},
		{Name: "description", Value: rawjson.Quote(schema.FirstSentence(e.Tool.Description()))},
		{Name: "signature", Value: rawjson.Quote(signature)},
	}.JSON()
}

// An indexBuilder builds indexes before they are asked for, so that an agent's first
// search does not wait for one. The zero value is ready.
type indexBuilder struct {
	busy   sync.Mutex
	closed sync.Once
}

// start builds in the background, unless another index is being built: a
// catalog that keeps changing then costs one processor at most, and the index
// that was passed over is built by its first search.
func (a *indexBuilder) start(build func()) {
	if a.busy.TryLock() {
		go func() {
			defer a.busy.Unlock()
			build()
		}()
	}
}

// close waits for the build under way, and lets no other start.
func (a *indexBuilder) close() { a.closed.Do(a.busy.Lock) }

const callName = "call_tool"

const callInput = `{"type":"object","properties":{` +
	`"name":{"type":"string","description":"The tool's name, as search_tools gave it."},` +
	`"arguments":{"type":"object","additionalProperties":true,"description":"Its arguments, as its inputSchema describes them."}` +
	`},"required":["name"],"additionalProperties":false}`

// callDefinition has no hints: the tool is as harmful as the one that it calls.
func callDefinition() *service.Tool {
	return service.NewTool(service.Definition{
		Name: callName, Description: "Run a tool that " + searchName + " found, and return its result.",
		InputSchema: json.RawMessage(callInput), Hints: service.Hints{Title: "Call a tool"},
	})
}

// call passes the call that its arguments describe to the chain. A wrong name is
// then only a wrong argument, which the model should read.
func (s *Service) call(ctx context.Context, req *service.Request) (*service.Reply, error) {
	name, args, err := unpack(req.Args)
	if err != nil {
		return service.Failure("%v", err), nil
	}
	route, err := s.Gateway.Onward(ctx, req, name)
	if err != nil {
		return service.Failure("%v", err), nil
	}
	inner := *req
	inner.Args = args
	reply, err := route.Handle(ctx, &inner)
	if err != nil && !route.Visible() {
		return service.Failure("%v", err), nil
	}
	return reply, err
}

// unpack leaves the inner arguments' bytes as they are, for the guards to judge.
func unpack(outer json.RawMessage) (name string, args json.RawMessage, err error) {
	members, _ := rawjson.Parse(outer) // with none, the name is missing
	name, args = members.Text("name"), members.Get("arguments")
	switch stray := members.Without("name", "arguments"); {
	case name == "":
		return "", nil, errors.New("call_tool needs the name of a tool: find one with search_tools")
	case len(stray) > 0:
		return "", nil, fmt.Errorf("call_tool takes only name and arguments: put %.100q inside arguments", stray[0].Name)
	case rawjson.IsNull(args):
		return name, nil, nil
	case !rawjson.IsObject(args):
		return "", nil, errors.New("the arguments of call_tool must be a JSON object, not text or a list")
	}
	return name, args, nil
}
