package schema

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/toolfab/toolfab/internal/service"
)

// A Tool is a definition and the handler that runs it.
type Tool struct {
	*service.Tool
	// Handle gets the arguments as Prepare returned them.
	Handle service.Handler
	// Prepare checks arguments. If it is nil, they must fit the input schema,
	// and get its defaults.
	Prepare func(args json.RawMessage) (json.RawMessage, error)
}

// AsSent is the Prepare of a tool whose handler checks its own arguments.
func AsSent(args json.RawMessage) (json.RawMessage, error) { return args, nil }

// A Toolbox checks each call's arguments and passes it to its tool. The zero
// value is empty. Once it is filled, it is safe for concurrent use.
type Toolbox struct {
	// Terse leaves the tool's name out of a refusal of its arguments.
	Terse bool

	byName map[string]Tool
	listed []*service.Tool
}

// Add adds tools, whose names must be new.
func (b *Toolbox) Add(tools ...Tool) {
	if b.byName == nil {
		b.byName = map[string]Tool{}
	}
	for _, t := range tools {
		if t.Prepare == nil {
			t.Prepare = completer(t.Tool)
		}
		b.byName[t.Name], b.listed = t, append(b.listed, t.Tool)
	}
}

// completer compiles the schema on first use, as most tools are never called.
func completer(t *service.Tool) func(json.RawMessage) (json.RawMessage, error) {
	compile := sync.OnceValues(func() (*Schema, error) { return Compile(t.InputSchema()) })
	return func(args json.RawMessage) (json.RawMessage, error) {
		input, err := compile()
		if err != nil {
			return nil, err
		}
		return input.Complete(args)
	}
}

// Has reports whether a name is taken.
func (b *Toolbox) Has(name string) bool { return b.byName[name].Tool != nil }

// Tools lists the definitions in the order that they were added.
func (b *Toolbox) Tools() []*service.Tool { return b.listed }

// Handle is a [service.Handler].
func (b *Toolbox) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	t, ok := b.byName[req.Name]
	if !ok || req.Method != service.CallTool {
		return nil, (&service.Catalog{Tools: b.listed}).Lacks(req)
	}
	args, err := t.Prepare(req.Args)
	if err != nil && b.Terse {
		return service.Refuse(service.BadArguments, "invalid arguments: %v", err), nil
	} else if err != nil {
		return service.Refuse(service.BadArguments, "invalid arguments for %s: %v", req.Name, err), nil
	}
	prepared := *req
	prepared.Args = args
	return t.Handle(ctx, &prepared)
}
