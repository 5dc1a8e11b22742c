package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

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
