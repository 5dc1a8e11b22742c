package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

type listOptions struct {
	resources, prompts        bool
	inputSchema, outputSchema bool
	json, brief               bool
	names                     []string
	format, search            string
	limit                     int
}

// A listing is what a target offers, as far as it was asked for.
type listing struct {
	tools                         []*service.Tool
	resources, templates, prompts []service.Item
	// ranked means that the server has done the search.
	ranked bool
	// hints say how to find the tools that are not shown.
	hints []string
}

func listCommand(t term.IO) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:   "list [TARGET]",
		Short: "List the tools of an MCP server",
		Long:  "List the tools of an MCP server, with their signatures.\n\n" + targetHelp,
		Example: `  toolfab list http://localhost:8000/mcp
  toolfab list weather --resources --prompts
  toolfab list --command 'npx -y @modelcontextprotocol/server-everything' --json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeTarget,
	}
	r, flags := newTargetFlags(t, cmd), cmd.Flags()
	flags.BoolVar(&o.resources, "resources", false, "also list resources")
	flags.BoolVar(&o.prompts, "prompts", false, "also list prompts")
	flags.BoolVar(&o.inputSchema, "input-schema", false, "show each tool's input schema")
	flags.BoolVar(&o.outputSchema, "output-schema", false, "show each tool's output schema")
	flags.BoolVar(&o.json, "json", false, "print JSON, which has the schemas unless it is --brief")
	flags.BoolVar(&o.brief, "brief", false, "print one line for each tool: its name, and how its description starts")
	flags.StringArrayVar(&o.names, "name", nil, "show only names that match this `glob` (repeatable)")
	flags.StringVar(&o.search, "search", "", "show the tools that best fit these `words`, best first")
	flags.IntVar(&o.limit, "limit", 10, "show at most this `number` of tools for --search, or all for 0")
	flags.StringVar(&o.format, "format", "", "print the tools as JSON for a model `API`: "+strings.Join(modelapi.Names(), ", "))
	completeFlag(cmd, "format", modelapi.Names()...)
	cmd.MarkFlagsMutuallyExclusive("format", "resources")
	cmd.MarkFlagsMutuallyExclusive("format", "prompts")
	for _, name := range []string{"format", "input-schema", "output-schema"} {
		cmd.MarkFlagsMutuallyExclusive("brief", name)
	}
	failsInJSON(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("search") && strings.TrimSpace(o.search) == "" {
			return search.ErrEmptyQuery
		}
		if o.limit < 0 {
			return errors.New("--limit must be a number of tools, or 0 for all")
		}
		if cmd.Flags().Changed("limit") && o.search == "" {
			t.Warnf("--limit applies only to --search: use that or --name for a shorter list")
		}
		return o.run(cmd.Context(), r, first(args))
	}
	return cmd
}

func (o listOptions) run(ctx context.Context, r *targetFlags, spec string) error {
	api, err := modelapi.Named(o.format)
	if err != nil && o.format != "" {
		return err
	}
	server, err := r.open(ctx, spec)
	if err != nil {
		return err
	}
	l, err := o.fetch(ctx, server)
	if err != nil {
		return err
	}
	switch err = o.rank(&l); {
	case err != nil:
	case o.format != "":
		err = r.t.PrintJSON(rawjson.Array(api.Export(l.tools)...))
	case o.json:
		err = r.t.PrintJSON(o.listJSON(l))
	case o.brief:
		err = printBrief(newPage(r.t.Out), l)
	default:
		err = o.print(newPage(r.t.Out), l)
	}
	for _, hint := range l.hints {
		fmt.Fprintln(r.t.Err, "hint:", term.Escape(hint))
	}
	if err == nil && len(l.tools) > longList && !o.brief && o.search == "" && o.format == "" {
		fmt.Fprintf(r.t.Err, "hint: that was %d tools. --brief prints a line for each, and --search WORDS only those that fit.\n", len(l.tools))
	}
	return err
}

// longList is the most tools that are listed without a hint at shorter ways.
const longList = 40

// fetch closes the target, so that no server outlives a closed output pipe.
func (o listOptions) fetch(ctx context.Context, server *target.Target) (l listing, err error) {
	defer server.Close()
	l.tools, err = server.Tools(ctx, "")
	if err == nil && o.resources {
		if l.resources, err = server.Resources(ctx); err == nil {
			l.templates, _ = server.Templates(ctx) // FastMCP does not ask, so a failure is ignored
			err = ctx.Err()
		}
	}
	if err == nil && o.prompts {
		l.prompts, err = server.Prompts(ctx, "")
	}
	if err != nil {
		return l, err
	}
	o.remember(server, l)
	if o.search == "" && len(o.names) == 0 && o.format == "" && len(findersIn(l.tools)) > 0 {
		l.hints = append(l.hints, "this server does not list all its tools. --search WORDS finds the others.")
	}
	if o.search != "" {
		l.tools, l.ranked, err = o.reveal(ctx, server, l.tools)
	}
	if err == nil && len(o.names) > 0 {
		err = o.narrow(ctx, server, &l)
	}
	return l, err
}

// narrow applies --name.
func (o listOptions) narrow(ctx context.Context, server *target.Target, l *listing) (err error) {
	listed := l.tools
	if l.tools, err = matchingTools(ctx, server, listed, o.names, o.search == ""); err != nil {
		return err
	}
	keep := func(method service.Method, items, matched []service.Item) []service.Item {
		return slices.DeleteFunc(items, func(item service.Item) bool {
			return !server.Matches(o.names, method, item.Name) && !slices.ContainsFunc(matched, func(m service.Item) bool { return m.Name == item.Name })
		})
	}
	l.resources, l.templates = keep(service.ReadResource, l.resources, nil), keep(service.ReadResource, l.templates, nil)
	if len(l.prompts) > 0 {
		var matched []service.Item
		matched, _, err = server.Matching(ctx, service.GetPrompt, o.names)
		l.prompts = keep(service.GetPrompt, l.prompts, matched)
	}
	if o.search == "" && len(l.tools)+len(l.resources)+len(l.templates)+len(l.prompts) == 0 {
		known := toolNames(ctx, server, listed)
		for _, glob := range o.names {
			if hint := nameHint(strings.Trim(glob, "*"), known); hint != "" {
				l.hints = append(l.hints, fmt.Sprintf("no name matches %q%s", glob, hint))
			}
		}
	}
	return err
}

// rank applies --search and --limit, to the tools that a model may use if they are for one.
func (o listOptions) rank(l *listing) error {
	if o.format != "" {
		l.tools = slices.DeleteFunc(l.tools, func(t *service.Tool) bool { return !t.ForModel() })
	}
	if l.ranked && o.limit > 0 {
		l.tools = l.tools[:min(len(l.tools), o.limit)]
	}
	if o.search == "" || l.ranked {
		return nil
	}
	hits, err := search.New(l.tools).Search(o.search, o.limit, nil)
	l.tools = make([]*service.Tool, len(hits))
	for i, hit := range hits {
		l.tools[i] = hit.Tool
	}
	return err
}

// split reads an object from a server. Anything else reads as an empty one.
func split(raw json.RawMessage) rawjson.Object {
	object, _ := rawjson.Parse(raw)
	return object
}

// splitEach reads a list of objects from a server.
func splitEach(raw json.RawMessage) []rawjson.Object {
	elements, _ := rawjson.Elements(raw)
	objects := make([]rawjson.Object, len(elements))
	for i, element := range elements {
		objects[i] = split(element)
	}
	return objects
}

// pick returns the named members in that order, with null for those absent.
func pick(from rawjson.Object, names ...string) rawjson.Object {
	picked := make(rawjson.Object, len(names))
	for i, name := range names {
		picked[i] = rawjson.Member{Name: name, Value: from.Get(name)}
		if picked[i].Value == nil {
			picked[i].Value = json.RawMessage("null")
		}
	}
	return picked
}

func arrayOf[T any](items []T, convert func(T) rawjson.Object) json.RawMessage {
	values := make([]json.RawMessage, len(items))
	for i, item := range items {
		values[i] = convert(item).JSON()
	}
	return rawjson.Array(values...)
}

// listJSON has FastMCP's keys, and after them those that it lacks.
func (o listOptions) listJSON(l listing) json.RawMessage {
	out := rawjson.Object{}.With("tools", arrayOf(l.tools, func(t *service.Tool) rawjson.Object {
		if o.brief {
			return pick(t.Def, "name").With("description", rawjson.Quote(summary(t.Description())))
		}
		def := pick(t.Def, "name", "description", "inputSchema")
		for _, name := range []string{"outputSchema", "title", "annotations"} {
			if value := t.Def.Get(name); !isEmpty(value) {
				def = def.With(name, value)
			}
		}
		return def
	}))
	resource := func(key string) func(service.Item) rawjson.Object {
		return func(item service.Item) rawjson.Object {
			return pick(split(item.Def), key, "name", "description", "mimeType")
		}
	}
	if o.resources {
		out = out.With("resources", arrayOf(l.resources, resource("uri")))
	}
	if len(l.templates) > 0 {
		out = out.With("resourceTemplates", arrayOf(l.templates, resource("uriTemplate")))
	}
	if o.prompts {
		out = out.With("prompts", arrayOf(l.prompts, func(item service.Item) rawjson.Object {
			return pick(split(item.Def), "name", "description").With("arguments", arrayOf(promptArguments(item),
				func(arg rawjson.Object) rawjson.Object { return pick(arg, "name", "description", "required") }))
		}))
	}
	return out.JSON()
}

func promptArguments(prompt service.Item) []rawjson.Object {
	return splitEach(split(prompt.Def).Get("arguments"))
}

func promptSignature(prompt service.Item) string {
	var names []string
	for _, arg := range promptArguments(prompt) {
		names = append(names, arg.Text("name"))
	}
	if names == nil {
		return prompt.Name
	}
	return prompt.Name + "(" + strings.Join(names, ", ") + ")"
}

func (o listOptions) print(p page, l listing) error {
	if len(l.tools) == 0 {
		p.line(0, faint, "No tools found.")
	} else {
		p.heading("Tools", len(l.tools))
	}
	for _, tool := range l.tools {
		p.line(2, cyan, signature(tool))
		p.line(4, plain, strings.TrimSpace(tool.Description()))
		if o.inputSchema {
			p.schema("Input", tool.InputSchema())
		}
		if o.outputSchema {
			p.schema("Output", tool.OutputSchema())
		}
		p.blank()
	}
	resource := func(item service.Item) (string, string) {
		def := split(item.Def)
		if def.Text("name") == item.Name { // MCP requires a name, so many repeat the URI
			return item.Name, def.Text("description")
		}
		return item.Name, strings.Trim(def.Text("name")+" — "+def.Text("description"), " —")
	}
	if o.resources {
		p.section("Resources", l.resources, resource)
	}
	if len(l.templates) > 0 {
		p.section("Resource templates", l.templates, resource)
	}
	if o.prompts {
		p.section("Prompts", l.prompts, func(item service.Item) (string, string) {
			return promptSignature(item), split(item.Def).Text("description")
		})
	}
	return p.Flush()
}

func printBrief(p page, l listing) error {
	row := func(name, description string) {
		p.line(0, plain, strings.TrimSpace(strings.ReplaceAll(name, "\n", " ")+"  "+summary(description)))
	}
	if len(l.tools) == 0 {
		p.line(0, faint, "No tools found.")
	}
	for _, tool := range l.tools {
		row(tool.Name+mark(tool), tool.Description())
	}
	for _, item := range slices.Concat(l.resources, l.templates) {
		row(item.Name+"  [resource]", split(item.Def).Text("description"))
	}
	for _, item := range l.prompts {
		row(item.Name+"  [prompt]", split(item.Def).Text("description"))
	}
	return p.Flush()
}

// summary is the start of a description's first line.
func summary(description string) string {
	const longest = 72
	line, _, _ := strings.Cut(strings.TrimSpace(description), "\n")
	line = strings.Join(strings.Fields(line), " ")
	if cut := fmt.Sprintf("%.*s", longest, line); cut != line {
		return strings.TrimSpace(cut) + "…"
	}
	return line
}

func (p page) heading(title string, count int) {
	p.line(0, bold, fmt.Sprintf("%s (%d)", title, count))
	p.blank()
}

func (p page) schema(label string, schema json.RawMessage) {
	if value := jsontext.Value(schema).Clone(); value != nil {
		_ = value.Compact(jsontext.SpaceAfterColon(true), jsontext.SpaceAfterComma(true)) // it stays valid either way
		p.line(4, faint, label+": "+string(value))
	}
}

func (p page) section(title string, items []service.Item, describe func(service.Item) (name, help string)) {
	p.heading(title, len(items))
	if len(items) == 0 {
		p.line(2, faint, "No "+strings.ToLower(title)+" found.")
	}
	for _, item := range items {
		name, help := describe(item)
		p.line(2, cyan, name)
		p.line(4, plain, strings.TrimSpace(help))
	}
	p.blank()
}
