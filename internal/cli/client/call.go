package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A caller is one run of the call command.
type caller struct {
	*targetFlags
	name, inputJSON, saveDir string
	prompt, json             bool
}

func callCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call [TARGET] NAME [key=value... | JSON]",
		Short: "Call a tool, read a resource or get a prompt",
		Long: `Call a tool. A NAME with :// in it reads a resource, and --prompt gets a prompt.
Each key=value takes the type that the tool's schema gives it.

` + targetHelp,
		Example: `  toolfab call weather get_forecast city=London
  toolfab call server.py create_item '{"name": "Widget", "tags": ["a", "b"]}'
  toolfab call server.py search --input-json @query.json limit=10 --json
  toolfab call server.py resource://docs/readme
  toolfab call --command 'npx -y @modelcontextprotocol/server-everything' echo message=hi`,
	}
	c, flags := &caller{targetFlags: newTargetFlags(t, cmd)}, cmd.Flags()
	flags.StringVar(&c.inputJSON, "input-json", "", "take arguments from this `JSON` object, from @FILE, or from stdin with -")
	flags.BoolVar(&c.prompt, "prompt", false, "NAME is a prompt")
	flags.BoolVar(&c.json, "json", false, "print the whole result as JSON")
	flags.StringVar(&c.saveDir, "save", "", "write images, audio and blobs to files in this `folder`")
	flags.StringVar(&c.name, "target", "", "give `NAME` as a flag, as FastMCP does")
	cmd.ValidArgsFunction = c.complete
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) }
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
	base, err := c.input()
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
		req.Args, err = promptArgs(ctx, server, name, base, words)
	case !strings.Contains(name, "://"):
		req.Name, req.Args, err = toolCall(ctx, server, name, base, words)
	case len(base)+len(words) > 0:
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
	return show(reply)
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

// input reads --input-json.
func (c *caller) input() (args rawjson.Object, err error) {
	text := []byte(c.inputJSON)
	switch {
	case c.inputJSON == "":
		return nil, nil
	case c.inputJSON == "-":
		text, err = textfile.ReadFrom(c.t.In, "stdin", textfile.Limit)
	case c.inputJSON[0] == '@':
		text, err = textfile.Read(c.inputJSON[1:], textfile.Limit)
	}
	if err == nil {
		args, err = schema.ArgumentObject(text)
	}
	if err != nil {
		return nil, fmt.Errorf("--input-json: %w", err)
	}
	return args, nil
}

// toolCall returns the tool to call and its arguments. The tool is call_tool if
// the named one is not listed, as only that needs no headers from a definition.
func toolCall(ctx context.Context, server *target.Target, name string, base rawjson.Object, words []string) (string, json.RawMessage, error) {
	known, err := server.Tools(ctx, name)
	if err != nil {
		return "", nil, err
	}
	if tool := named(known, name); tool != nil {
		args, err := toolArgs(tool, base, words)
		return name, args, err
	}
	var names []string
	lister := "toolfab list"
	for _, listed := range known {
		names = append(names, listed.Name)
	}
	for _, f := range findersIn(known) {
		own, fits := strings.CutPrefix(name, f.prefix)
		if !fits {
			continue
		}
		const few = 5
		found, err := f.find(ctx, server, own, few)
		if err != nil && !errors.Is(err, errRefused) {
			return "", nil, fmt.Errorf("searching for the tool %q: %w", name, err)
		}
		if tool := named(found, name); tool != nil {
			args, err := toolArgs(tool, base, words)
			return f.callName(), rawjson.Object{{Name: "name", Value: rawjson.Quote(own)}, {Name: "arguments", Value: args}}.JSON(), err
		}
		lister = "toolfab list --search WORDS"
		for _, tool := range found {
			names = append(names, tool.Name)
		}
	}
	if prompts, _ := server.Prompts(ctx, name); slices.ContainsFunc(prompts, func(p service.Item) bool { return p.Name == name }) {
		return "", nil, fmt.Errorf("tool %q not found, but a prompt has that name: add --prompt", name)
	}
	return "", nil, notFound("tool", name, slices.Compact(slices.Sorted(slices.Values(names))), lister)
}

func named(tools []*service.Tool, name string) *service.Tool {
	if i := slices.IndexFunc(tools, func(t *service.Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}

func toolArgs(tool *service.Tool, base rawjson.Object, words []string) (json.RawMessage, error) {
	schema := schema.NewOutline(tool.InputSchema())
	args, err := schema.Arguments(base, words)
	if err == nil {
		err = missing(schema.Missing(args))
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n\n  %s", err, signature(tool))
	}
	return args.JSON(), nil
}

func promptArgs(ctx context.Context, server *target.Target, name string, base rawjson.Object, words []string) (json.RawMessage, error) {
	prompts, err := server.Prompts(ctx, name)
	if err != nil {
		return nil, err
	}
	var names, absent []string
	for _, prompt := range prompts {
		names = append(names, prompt.Name)
	}
	i := slices.Index(names, name)
	if i < 0 {
		return nil, notFound("prompt", name, names, "toolfab list --prompts")
	}
	args, err := schema.Outline{}.Arguments(base, words)
	for _, m := range args {
		if _, isText := rawjson.Unquote(m.Value); !isText {
			args = args.With(m.Name, rawjson.Quote(string(m.Value))) // a prompt takes only strings
		}
	}
	for _, arg := range promptArguments(prompts[i]) {
		if arg.True("required") && args.Get(arg.Text("name")) == nil {
			absent = append(absent, arg.Text("name"))
		}
	}
	if err == nil {
		err = missing(absent)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\n\n  %s", err, promptSignature(prompts[i]))
	}
	return args.JSON(), nil
}

func missing(names []string) error {
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("missing required arguments: %s", strings.Join(names, ", "))
}

func notFound(kind, name string, known []string, lister string) error {
	if hint := names.Hint(name, known); hint != "" {
		return fmt.Errorf("%s %q not found%s", kind, name, hint)
	}
	return fmt.Errorf("%s %q not found: `%s` shows the names", kind, name, lister)
}
