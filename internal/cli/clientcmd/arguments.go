package clientcmd

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/coerce"
	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/suggest"
	"github.com/toolfab/toolfab/internal/target"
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
		prefix, searches := strings.CutSuffix(listed.Name, "search_tools") // a file's servers each have one
		own, fits := strings.CutPrefix(name, prefix)
		if !searches || !fits || named(known, prefix+"call_tool") == nil {
			continue
		}
		found, err := searchFor(ctx, server, listed.Name, own)
		if err != nil {
			return "", nil, fmt.Errorf("searching for the tool %q: %w", name, err)
		}
		if tool := named(found, own); tool != nil {
			args, err := toolArgs(tool, base, words)
			return prefix + "call_tool", rawjson.Object{{Name: "name", Value: rawjson.Quote(own)}, {Name: "arguments", Value: args}}.JSON(), err
		}
		lister = "toolfab call TARGET " + listed.Name + " query=WORDS"
		for _, tool := range found {
			names = append(names, prefix+tool.Name)
		}
	}
	return "", nil, notFound("tool", name, slices.Compact(slices.Sorted(slices.Values(names))), lister)
}

func named(tools []*service.Tool, name string) *service.Tool {
	if i := slices.IndexFunc(tools, func(t *service.Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i]
	}
	return nil
}

// searchFor returns what a server's search_tools finds, which is nothing if it
// refuses the query.
func searchFor(ctx context.Context, server *target.Target, searcher, query string) (found []*service.Tool, err error) {
	args := rawjson.Object{{Name: "query", Value: rawjson.Quote(query)}}.JSON()
	reply, err := server.Call(ctx, service.Request{Method: service.CallTool, Name: searcher, Args: args}, service.Decline)
	if err != nil {
		return nil, err
	}
	defs, _ := rawjson.Elements(reply.Result.Object("structuredContent").Get("tools"))
	for _, def := range defs {
		if tool, err := service.ParseTool(def); err == nil {
			found = append(found, tool)
		}
	}
	return found, nil
}

func toolArgs(tool *service.Tool, base rawjson.Object, words []string) (json.RawMessage, error) {
	schema := coerce.New(tool.InputSchema())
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
	args, err := coerce.Schema{}.Arguments(base, words)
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
	if hint := suggest.Hint(name, known); hint != "" {
		return fmt.Errorf("%s %q not found%s", kind, name, hint)
	}
	return fmt.Errorf("%s %q not found: `%s` shows the names", kind, name, lister)
}
