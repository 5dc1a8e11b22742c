package clientcmd

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/glob"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/target"
)

type listOptions struct {
	resources, prompts        bool
	inputSchema, outputSchema bool
	json                      bool
	names                     []string
}

// A listing is what a target offers, as far as it was asked for.
type listing struct {
	tools                         []*service.Tool
	resources, templates, prompts []service.Item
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
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		server, err := r.open(cmd.Context(), first(args))
		if err != nil {
			return err
		}
		l, err := o.fetch(cmd.Context(), server)
		if err != nil {
			return err
		}
		o.remember(server, l)
		o.narrow(&l)
		if o.json {
			return t.PrintJSON(o.listJSON(l))
		}
		return o.print(newPage(t.Out), l)
	}
	return cmd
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
	return l, err
}

func (o listOptions) narrow(l *listing) {
	if len(o.names) == 0 {
		return
	}
	l.tools = slices.DeleteFunc(l.tools, func(t *service.Tool) bool { return !glob.Any(o.names, t.Name) })
	for _, items := range []*[]service.Item{&l.resources, &l.templates, &l.prompts} {
		*items = slices.DeleteFunc(*items, func(item service.Item) bool { return !glob.Any(o.names, item.Name) })
	}
}
