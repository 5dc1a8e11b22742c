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

// matchingTools keeps the tools that match a glob. With unlisted set it adds
// those that match and that a server in search mode does not list.
func matchingTools(ctx context.Context, server *target.Target, listed []*service.Tool, globs []string, unlisted bool) (tools []*service.Tool, err error) {
	items, all, err := server.Matching(ctx, service.CallTool, globs)
	if err != nil {
		return nil, err
	}
	matched, candidates := map[string]bool{}, slices.Clone(listed)
	for _, item := range items {
		matched[item.Name] = true
		candidates = append(candidates, &service.Tool{Name: item.Name, Def: split(item.Def)})
	}
	if !unlisted {
		candidates = listed
	} else if !all {
		found, err := searchNames(ctx, server, listed, globs)
		if err != nil {
			return nil, err
		}
		candidates = append(candidates, found...)
	}
	seen := map[string]bool{}
	for _, tool := range candidates {
		if !seen[tool.Name] && (matched[tool.Name] || server.Matches(globs, service.CallTool, tool.Name)) {
			seen[tool.Name], tools = true, append(tools, tool)
		}
	}
	return tools, nil
}

// searchNames searches for the words of each glob, which is all that can be done
// with a server in search mode that cannot match names itself.
func searchNames(ctx context.Context, server *target.Target, listed []*service.Tool, globs []string) (tools []*service.Tool, err error) {
	for _, f := range findersIn(listed) {
		for _, glob := range globs {
			found, err := f.find(ctx, server, strings.NewReplacer("*", " ", "?", " ").Replace(strings.TrimPrefix(glob, f.prefix)), maxFound)
			if err != nil && !errors.Is(err, errRefused) {
				return nil, err
			}
			tools = append(tools, found...)
		}
	}
	return tools, nil
}

// findTool returns the named tool and, if it is not listed, the finder that found it.
func findTool(ctx context.Context, server *target.Target, name string) (*service.Tool, *finder, error) {
	known, err := server.Tools(ctx, name)
	if tool := named(known, name); tool != nil || err != nil {
		return tool, nil, err
	}
	lister, finders := "toolfab list", findersIn(known)
	for _, f := range finders {
		own, fits := strings.CutPrefix(name, f.prefix)
		if !fits {
			continue
		}
		const few = 5
		found, err := f.find(ctx, server, own, few)
		if err != nil && !errors.Is(err, errRefused) {
			return nil, nil, fmt.Errorf("searching for the tool %q: %w", name, err)
		}
		if tool := named(found, name); tool != nil {
			return tool, &f, nil
		}
		lister, known = "toolfab list --search WORDS", append(known, found...)
	}
	if prompts, _ := server.Prompts(ctx, name); slices.ContainsFunc(prompts, func(p service.Item) bool { return p.Name == name }) {
		return nil, nil, fmt.Errorf("tool %q not found, but a prompt has that name: add --prompt", name)
	}
	return nil, nil, notFound("tool", name, toolNames(ctx, server, known), lister)
}

// toolNames returns the names from which to suggest one. In search mode it asks
// for the unlisted too, since a search may find nothing for a mistyped word.
func toolNames(ctx context.Context, server *target.Target, known []*service.Tool) (all []string) {
	for _, tool := range known {
		all = append(all, tool.Name)
	}
	if len(findersIn(known)) > 0 {
		unlisted, _, _ := server.Matching(ctx, service.CallTool, []string{"*"})
		for _, item := range unlisted {
			all = append(all, item.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}
