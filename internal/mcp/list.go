package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// Tools lists the server's tools. A bad definition costs only that tool.
func (c *Client) Tools(ctx context.Context) ([]*service.Tool, error) {
	items, err := c.list(ctx, ListTools, "tools", "name")
	if err != nil {
		return nil, err
	}
	tools := make([]*service.Tool, 0, len(items))
	params, taskOnly := map[string][]Param{}, map[string]bool{}
	for _, item := range items {
		t, err := service.ParseTool(item.Def)
		if err == nil && c.mirrorsParams() {
			params[t.Name], err = Params(t.InputSchema())
		}
		if err != nil {
			c.warn(fmt.Errorf("skipped tool %q: %w", item.Name, err))
			continue
		}
		if t.Def.Object("execution").Text("taskSupport") == "required" {
			taskOnly[t.Name] = true
		}
		tools = append(tools, t)
	}
	c.params.Store(&params)
	c.taskOnly.Store(&taskOnly)
	return tools, nil
}

// Prompts lists the server's prompts.
func (c *Client) Prompts(ctx context.Context) ([]service.Item, error) {
	return c.list(ctx, ListPrompts, "prompts", "name")
}

// Resources lists the server's resources.
func (c *Client) Resources(ctx context.Context) ([]service.Item, error) {
	return c.list(ctx, ListResources, "resources", "uri")
}

// Templates lists the server's resource templates.
func (c *Client) Templates(ctx context.Context) ([]service.Item, error) {
	return c.list(ctx, ListTemplates, "resourceTemplates", "uriTemplate")
}

// ErrCannotMatch means that a server does not know [MetaNames].
var ErrCannotMatch = errors.New("the server cannot match names")

// Matching asks a gateway for the tools, or with [ListPrompts] the prompts, that
// match a glob by any of the names that it knows them by.
func (c *Client) Matching(ctx context.Context, method string, globs []string) (items []service.Item, err error) {
	if c.Info().Server.Text("name") != product {
		return nil, ErrCannotMatch
	}
	meta := rawjson.Object{{Name: MetaNames, Value: rawjson.Marshal(globs)}}
	result, err := c.roundTrip(ctx, &exchange{method: method, meta: meta, stateless: c.stateless(), capabilities: c.config.Capabilities})
	if err != nil {
		return nil, err
	}
	if result.Object("_meta").Get(MetaNames) == nil {
		return nil, ErrCannotMatch
	}
	defs, _ := rawjson.Elements(result.Get(strings.TrimSuffix(method, "/list")))
	for _, raw := range defs {
		def, _ := rawjson.Parse(raw)
		items = append(items, service.Item{Name: def.Text("name"), Def: raw})
	}
	return items, nil
}

// Hops asks a gateway which services of gateways are behind it. Any other server has none.
func (c *Client) Hops(ctx context.Context) (hops []service.Hop, err error) {
	if c.Info().Server.Text("name") != product {
		return nil, nil
	}
	result, err := c.Request(ctx, ListHops, nil)
	if rpc, ok := errors.AsType[*service.Error](err); ok && rpc.Code == service.CodeMethodNotFound {
		return nil, nil // an earlier release
	}
	_ = json.Unmarshal(result.Get("hops"), &hops) // what is malformed shows no loop
	return hops, err
}

// defaultMaxItems leaves room for the built-in tools of a gateway that is full.
const defaultMaxItems = 50_100

// listBytes bounds all the pages of a list, as a multiple of one result.
const listBytes = 4

// list follows every page. Some servers send "" to mean done and then repeat
// page one, so it drops repeated items, and stops at a page that has neither a
// new item nor a new cursor.
func (c *Client) list(ctx context.Context, method, field, key string) ([]service.Item, error) {
	var items []service.Item
	var params rawjson.Object
	names, cursors := map[string]bool{}, map[string]bool{}
	for pages, size := 1, 0; ; pages++ {
		page, err := c.Request(ctx, method, params)
		if rpc, ok := errors.AsType[*service.Error](err); ok {
			if (pages == 1 && rpc.Code == service.CodeMethodNotFound) || (string(params.Get("cursor")) == `""` && rpc.Code == service.CodeInvalidParams) {
				return items, nil
			}
		}
		if err != nil {
			return nil, err
		}
		size += page.Size()
		if size/listBytes > c.config.MaxResult {
			return nil, fmt.Errorf("the server's pages of %s are larger than %d bytes (%d times limits.result)", field, listBytes*c.config.MaxResult, listBytes)
		}
		before := len(items)
		defs, _ := rawjson.Elements(page.Get(field))
		for _, raw := range defs {
			def, _ := rawjson.Parse(raw)
			if name := def.Text(key); name == "" {
				c.warn(fmt.Errorf("skipped an entry of %s that is malformed or has no %s", method, key))
			} else if !names[name] {
				names[name] = true
				items = append(items, service.Item{Name: name, Def: raw})
			}
		}
		if len(items) > c.config.MaxItems {
			c.config.Hits.Hit("limits.tools")
			return nil, fmt.Errorf("the server lists more than %d %s (limits.tools)", c.config.MaxItems, field)
		}
		cursor := page.Get("nextCursor")
		switch {
		case rawjson.IsNull(cursor), string(cursor) == `""` && !c.stateless(), cursors[string(cursor)] && len(items) == before:
			return items, nil
		case pages > c.config.MaxItems:
			c.config.Hits.Hit("limits.tools")
			return nil, fmt.Errorf("the server has more than %d pages of %s (limits.tools)", c.config.MaxItems, field)
		}
		cursors[string(cursor)] = true
		params = rawjson.Object{{Name: "cursor", Value: cursor}}
	}
}
