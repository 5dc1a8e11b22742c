package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A finder is the pair of tools that a gateway in search mode lists in place of
// the others. The servers of a file may each have one.
type finder struct {
	// prefix starts the names of both, and of the tools that they stand for.
	prefix string
	search *service.Tool
}

// maxFound is the most that a gateway returns for one search.
const maxFound = 100

func findersIn(tools []*service.Tool) (finders []finder) {
	for _, tool := range tools {
		if prefix, ok := strings.CutSuffix(tool.Name, "search_tools"); ok {
			if f := (finder{prefix, tool}); f.takes("query") && named(tools, f.callName()) != nil {
				finders = append(finders, f)
			}
		}
	}
	return finders
}

func (f finder) callName() string { return f.prefix + "call_tool" }

func (f finder) takes(param string) bool {
	return slices.ContainsFunc(schema.NewOutline(f.search.InputSchema()).Params(), func(p schema.Param) bool { return p.Name == param })
}

// errRefused means that the server ran a search, and made a tool error of it.
var errRefused = errors.New("the server refused the search")

// find returns the tools that fit, best first, under their names in the target.
func (f finder) find(ctx context.Context, server *target.Target, query string, limit int) (found []*service.Tool, err error) {
	args := rawjson.Object{{Name: "query", Value: rawjson.Quote(query)}}
	if f.takes("limit") {
		args = args.With("limit", rawjson.Marshal(limit))
	}
	reply, err := server.Call(ctx, service.Request{Method: service.CallTool, Name: f.search.Name, Args: args.JSON()}, service.Decline)
	if err != nil {
		return nil, err
	}
	if reply.Failed() {
		return nil, fmt.Errorf("%w: %s", errRefused, reply.Text())
	}
	content := reply.Result.Object("structuredContent")
	for _, key := range []string{"tools", "result"} { // the second is FastMCP's
		for _, def := range splitEach(content.Get(key)) {
			if name := f.prefix + def.Text("name"); name != f.prefix {
				found = append(found, &service.Tool{Name: name, Def: def.With("name", rawjson.Quote(name))})
			}
		}
	}
	return found, nil
}

// reveal replaces each finder by what it finds. It reports whether the tools
// are then in order of rank, as they are if one finder stood for them all.
func (o listOptions) reveal(ctx context.Context, server *target.Target, listed []*service.Tool) (tools []*service.Tool, ranked bool, err error) {
	limit := o.limit
	if limit == 0 || limit > maxFound || len(o.names) > 0 {
		limit = maxFound
	}
	for _, f := range findersIn(listed) {
		found, err := f.find(ctx, server, o.search, limit)
		if err != nil || f.prefix == "" {
			return found, true, err
		}
		tools = append(tools, found...)
		listed = slices.DeleteFunc(slices.Clone(listed), func(t *service.Tool) bool {
			return t == f.search || t.Name == f.callName() || named(found, t.Name) != nil
		})
	}
	return append(tools, listed...), false, nil
}
