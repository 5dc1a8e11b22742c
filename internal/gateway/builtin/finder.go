package builtin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

// This file is the two tools that stand for a catalog too large to list:
// search_tools and call_tool.

const (
	searchName = "search_tools"
	// maxNamed bounds the services that the description names.
	maxNamed = 40
)

const searchInput = `{"type":"object","properties":{` +
	`"query":{"type":"string","maxLength":4000,"description":"What the tool should do, in a few words, or its name."},` +
	`"limit":{"type":"integer","minimum":1,"maximum":100,"default":5,"description":"How many tools to return at most."},` +
	`"service":{"type":"string","description":"Search only this service."}` +
	`},"required":["query"],"additionalProperties":false}`

const searchOutput = `{"type":"object","properties":{"tools":{"type":"array","items":{"type":"object"}}},"required":["tools"]}`

// A finder searches what one audience sees. Its index holds nothing else, so
// no ranking depends on a hidden tool.
type finder struct {
	tools    []*publish.Entry
	services []string
	index    func() *search.Index
}

// FinderTools returns what stands for the tools: the two, and those that are pinned.
func FinderTools(tools []*publish.Entry, pinned inventory.Selection, ahead *Ahead) []*publish.Entry {
	f := &finder{tools: tools}
	f.index = sync.OnceValue(f.newIndex)
	ahead.start(func() { f.index() })
	var listed []*publish.Entry
	for _, e := range tools {
		if n := len(f.services); n == 0 || f.services[n-1] != e.Service {
			f.services = append(f.services, e.Service)
		}
		if pinned.Covers(e.Service, e.Task) {
			listed = append(listed, e)
		}
	}
	return append([]*publish.Entry{publish.Own(f.definition(), f.search), callTool()}, listed...)
}

func (f *finder) definition() *service.Tool {
	description := "Find tools by what they do. Most of this server's tools are not listed: search for one, then run it with " +
		callName + ". Returns their definitions, the best match first."
	if len(f.services) > maxNamed {
		description += fmt.Sprintf(" Services: %s and %d more.", strings.Join(f.services[:maxNamed], ", "), len(f.services)-maxNamed)
	} else if len(f.services) > 0 {
		description += " Services: " + strings.Join(f.services, ", ") + "."
	}
	return service.NewTool(service.Definition{
		Name: searchName, Description: description, InputSchema: json.RawMessage(searchInput), OutputSchema: json.RawMessage(searchOutput),
		Hints: service.Hints{Title: "Search tools", ReadOnly: new(true), Idempotent: new(true), OpenWorld: new(false)},
	})
}

// newIndex leaves out the words that the naming scheme adds to every name.
func (f *finder) newIndex() *search.Index {
	tools := make([]*service.Tool, len(f.tools))
	for i, e := range f.tools {
		tools[i] = &service.Tool{Name: e.Task, Def: e.Tool.Def, Tags: append(slices.Clip(e.Tool.Tags), e.Service)}
	}
	return search.New(tools)
}

func (f *finder) search(_ context.Context, req *service.Request) (*service.Reply, error) {
	args, _ := rawjson.Parse(req.Args) // checked against the schema
	query, only := strings.TrimSpace(args.Text("query")), args.Text("service")
	limit, _ := strconv.Atoi(string(args.Get("limit")))
	if only != "" && !slices.Contains(f.services, only) {
		return service.Refuse(service.BadArguments, "unknown service %.100q%s", only, names.Hint(only, f.services)), nil
	}
	within := func(i int) bool { return only == "" || f.tools[i].Service == only }
	named := slices.IndexFunc(f.tools, func(e *publish.Entry) bool { return e.Name == query })
	hits, err := f.index().Search(query, limit, func(i int) bool { return i != named && within(i) })
	if err != nil {
		return service.Refuse(service.BadArguments, "%v", err), nil
	}
	var found []json.RawMessage
	if named >= 0 && within(named) {
		found = append(found, f.tools[named].Def(false).JSON())
	}
	for _, hit := range hits[:min(len(hits), limit-len(found))] {
		found = append(found, f.tools[hit.Position].Def(false).JSON())
	}
	return service.Structured(rawjson.Object{{Name: "tools", Value: rawjson.Array(found...)}}.JSON()), nil
}
