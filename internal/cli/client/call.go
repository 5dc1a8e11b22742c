package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A caller is one run of the call command.
type caller struct {
	*targetFlags
	name, inputJSON, saveDir string
	files                    []string
	prompt, json             bool
	help                     helpFlag
}

func callCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call [TARGET] NAME [key=value... | JSON]",
		Short: "Call a tool, read a resource or get a prompt",
		Long: `Call a tool. A NAME with :// in it reads a resource, and --prompt gets a prompt.
Each key=value takes the type that the tool's schema gives it. With a NAME,
--help describes that tool.

` + targetHelp,
		Example: `  toolfab call weather get_forecast city=London
  toolfab call server.py create_item '{"name": "Widget", "tags": ["a", "b"]}'
  toolfab call server.py search --input-json @query.json limit=10 --json
  toolfab call server.py upload --file content=photo.png
  toolfab call server.py greet --help
  toolfab call server.py resource://docs/readme
  toolfab call --command 'npx -y @modelcontextprotocol/server-everything' echo message=hi`,
	}
	c, flags := &caller{targetFlags: newTargetFlags(t, cmd)}, cmd.Flags()
	flags.StringVar(&c.inputJSON, "input-json", "", "take arguments from this `JSON` object, from @FILE, or from stdin with -")
	flags.StringArrayVar(&c.files, "file", nil, "fill one argument from a file, as `key=PATH`, or from stdin with key=- (repeatable)")
	flags.VarPF(&c.help, "help", "h", "describe the tool NAME, or else this command").NoOptDefVal = "true"
	flags.BoolVar(&c.prompt, "prompt", false, "NAME is a prompt")
	flags.BoolVar(&c.json, "json", false, "print the whole result as JSON")
	flags.StringVar(&c.saveDir, "save", "", "write images, audio and blobs to files in this `folder`")
	flags.StringVar(&c.name, "target", "", "give `NAME` as a flag, as FastMCP does")
	cmd.ValidArgsFunction = c.complete
	failsInJSON(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if _, unknown := errors.AsType[*pflag.NotExistError](err); unknown {
			err = fmt.Errorf("%w (a tool's argument is key=value, with no dashes)", err)
		}
		return cmd.Root().FlagErrorFunc()(cmd, err)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch spec, name, _ := c.positions(args); {
		case !bool(c.help):
			return c.run(cmd.Context(), args)
		case name == "" || !c.prompt && strings.Contains(name, "://"):
			return cmd.Help()
		default:
			return c.describe(cmd.Context(), spec, name)
		}
	}
	return cmd
}

// positions sorts out the arguments, of which flags may have taken the first two.
func (c *caller) positions(args []string) (spec, name string, words []string) {
	if c.command == "" && len(args) > 0 {
		spec, args = args[0], args[1:]
	}
	name = c.name
	if name == "" && len(args) > 0 {
		name, args = args[0], args[1:]
	}
	return spec, name, args
}

func (c *caller) run(ctx context.Context, args []string) error {
	spec, name, words := c.positions(args)
	if name == "" {
		return errors.New("missing the tool, resource URI or prompt: run `toolfab call TARGET NAME [key=value...]`, or `toolfab list TARGET` to see the names")
	}
	given, err := c.arguments(words)
	if err != nil {
		return err
	}
	server, err := c.open(ctx, spec)
	if err != nil {
		return err
	}
	out, err := newOutput(c.t, c.json, c.saveDir, name)
	if err != nil {
		return err
	}
	req := service.Request{Method: service.CallTool, Name: name}
	show := out.toolResult
	switch {
	case c.prompt:
		req.Method, show = service.GetPrompt, out.promptResult
		var prompt service.Item
		if prompt, err = findPrompt(ctx, server, name); err == nil {
			req.Args, err = given.forPrompt(prompt)
		}
	case !strings.Contains(name, "://"):
		req.Name, req.Args, err = toolCall(ctx, server, name, given)
	case len(given.base)+len(words)+len(c.files) > 0:
		err = errors.New("a resource takes no arguments: put them in its URI")
	default:
		req.Method, show = service.ReadResource, out.resourceResult
	}
	var reply *service.Reply
	if err == nil {
		reply, err = c.send(ctx, server, req)
	}
	server.Close() // before printing, so that no server outlives a closed output pipe
	if err != nil {
		return err
	}
	if err := show(reply); err != nil {
		return afterResult{err}
	}
	return nil
}

func (c *caller) send(ctx context.Context, server *target.Target, req service.Request) (*service.Reply, error) {
	meter := newMeter(c.t.Err)
	defer meter.clear()
	req.Meta, req.Sink = req.Meta.With(mcp.MetaProgress, json.RawMessage("1")), meter.show
	ask := term.Decline(c.t)
	if c.t.Interactive() {
		ask = c.person.Ask
	}
	return server.Call(ctx, req, func(ctx context.Context, q service.Question) (json.RawMessage, error) {
		meter.clear()
		return ask(ctx, q)
	})
}

// toolCall returns the tool to call and its arguments. The tool is call_tool if
// the named one is not listed, as only that needs no headers from a definition.
func toolCall(ctx context.Context, server *target.Target, name string, given arguments) (string, json.RawMessage, error) {
	tool, via, err := findTool(ctx, server, name)
	if err != nil {
		return "", nil, err
	}
	args, err := given.forTool(tool)
	if via == nil {
		return name, args, err
	}
	own := strings.TrimPrefix(name, via.prefix)
	return via.callName(), rawjson.Object{{Name: "name", Value: rawjson.Quote(own)}, {Name: "arguments", Value: args}}.JSON(), err
}

func named(tools []*service.Tool, name string) *service.Tool {
	if i := slices.IndexFunc(tools, func(t *service.Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}

func findPrompt(ctx context.Context, server *target.Target, name string) (service.Item, error) {
	prompts, err := server.Prompts(ctx, name)
	if err != nil {
		return service.Item{}, err
	}
	var known []string
	for _, prompt := range prompts {
		if prompt.Name == name {
			return prompt, nil
		}
		known = append(known, prompt.Name)
	}
	return service.Item{}, notFound("prompt", name, known, "toolfab list --prompts")
}

func notFound(kind, name string, known []string, lister string) error {
	if hint := nameHint(name, known); hint != "" {
		return fmt.Errorf("%s %q not found%s", kind, name, hint)
	}
	return fmt.Errorf("%s %q not found: `%s` shows the names", kind, name, lister)
}

func nameHint(name string, known []string) string {
	return cmp.Or(names.Hint(name, known), ownNameHint(name, known))
}

// ownNameHint is for a name that is both mistyped and without its service's prefix.
func ownNameHint(name string, known []string) string {
	own := make([]string, len(known))
	for i, full := range known {
		var ok bool
		if _, own[i], ok = strings.Cut(full, "__task_"); !ok {
			_, own[i], _ = strings.Cut(full, "_")
		}
	}
	if closest := names.Closest(name, own); len(closest) > 0 {
		return ". Did you mean: " + known[slices.Index(own, closest[0])] + "?"
	}
	return ""
}
