package client

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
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
	json                      bool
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
	r, flags := newReach(t, cmd), cmd.Flags()
	flags.BoolVar(&o.resources, "resources", false, "also list resources")
	flags.BoolVar(&o.prompts, "prompts", false, "also list prompts")
	flags.BoolVar(&o.inputSchema, "input-schema", false, "show each tool's input schema")
	flags.BoolVar(&o.outputSchema, "output-schema", false, "show each tool's output schema")
	flags.BoolVar(&o.json, "json", false, "print JSON, which always has the schemas")
	flags.StringArrayVar(&o.names, "name", nil, "show only names that match this `glob` (repeatable)")
	flags.StringVar(&o.search, "search", "", "show the tools that best fit these `words`, best first")
	flags.IntVar(&o.limit, "limit", 10, "show at most this `number` of tools for --search, or all for 0")
	flags.StringVar(&o.format, "format", "", "print the tools as JSON for a model `API`: "+strings.Join(modelapi.Names(), ", "))
	completeFlag(cmd, "format", modelapi.Names()...)
	cmd.MarkFlagsMutuallyExclusive("format", "resources")
	cmd.MarkFlagsMutuallyExclusive("format", "prompts")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("search") && strings.TrimSpace(o.search) == "" {
			return search.ErrEmptyQuery
		}
		if o.limit < 0 {
			return errors.New("--limit must be a number of tools, or 0 for all")
		}
		return o.run(cmd.Context(), r, first(args))
	}
	return cmd
}

func (o listOptions) run(ctx context.Context, r *reach, spec string) error {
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
	switch err := o.narrow(&l); {
	case err != nil:
		return err
	case o.format != "":
		return r.t.PrintJSON(rawjson.Array(api.Export(l.tools)...))
	case o.json:
		return r.t.PrintJSON(o.listJSON(l))
	}
	return o.print(newPage(r.t.Out), l)
}

// fetch closes the target, so that no server outlives a closed output pipe.
func (o listOptions) fetch(ctx context.Context, server *target.Target) (l listing, err error) {
	defer server.Close()
	l.tools, err = server.Tools(ctx, "")
	if err == nil && o.resources {
		if l.resources, err = server.Resources(ctx); err == nil {
			l.templates, _ = server.Templates(ctx) // FastMCP does not ask, so a failure here must not be ours
			err = ctx.Err()
		}
	}
	if err == nil && o.prompts {
		l.prompts, err = server.Prompts(ctx, "")
	}
	if err != nil {
		return l, err
	}
	if o.remember(server, l); o.search != "" {
		l.tools, l.ranked, err = o.reveal(ctx, server, l.tools)
	}
	return l, err
}

func (o listOptions) narrow(l *listing) error {
	if len(o.names) > 0 {
		l.tools = slices.DeleteFunc(l.tools, func(t *service.Tool) bool { return !names.MatchAny(o.names, t.Name) })
		for _, items := range []*[]service.Item{&l.resources, &l.templates, &l.prompts} {
			*items = slices.DeleteFunc(*items, func(item service.Item) bool { return !names.MatchAny(o.names, item.Name) })
		}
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
