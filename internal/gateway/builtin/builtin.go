// Package builtin is the fastmcp service, through which a gateway describes itself.
package builtin

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// Name is the service's name, which is NorFab's for its MCP gateway.
const Name = inventory.BuiltinService

// A Gateway says what it publishes to a caller.
type Gateway interface {
	Tools(service.Caller) []service.Published
	Prompts(service.Caller) []service.Published
	// Sees reports whether the caller may know of a service that lists no tools.
	Sees(c service.Caller, service string) bool
}

// A Config is what the service describes.
type Config struct {
	Gateway   Gateway
	Services  service.Directory
	Inventory func() *inventory.Inventory
	// Workers names those that host a service.
	Workers func(service string) []string
	// Discover asks the workers afresh what they offer.
	Discover func(context.Context) error
	// Private are further tasks. No door of the gateway shows them, and no job
	// stores them.
	Private []Task
}

// A Task is a tool and its handler, which gets arguments that fit the input
// schema, with its defaults filled in.
type Task struct {
	Tool   *service.Tool
	Handle service.Handler
}

type builtin struct {
	service.Offer
	Config
	tasks map[string]task
}

type task struct {
	handle service.Handler
	input  func() (*schema.Schema, error)
}

// New makes the service.
func New(config Config) service.Service {
	b := &builtin{Config: config, tasks: map[string]task{}}
	tasks := b.ownTasks()
	for _, t := range config.Private {
		private := *t.Tool
		private.Private, private.Secret = true, true
		tasks = append(tasks, Task{&private, t.Handle})
	}
	catalog := &service.Catalog{State: service.Ready, Kind: service.Builtin}
	for _, t := range tasks {
		catalog.Tools = append(catalog.Tools, t.Tool)
		b.tasks[t.Tool.Name] = task{t.Handle, sync.OnceValues(func() (*schema.Schema, error) { return schema.Compile(t.Tool.InputSchema()) })}
	}
	b.Publish(catalog)
	return b
}

// Handle implements [service.Service].
func (b *builtin) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.Method != service.CallTool {
		return nil, service.Errorf(service.CodeMethodNotFound, "%s has only tools", Name)
	}
	t, ok := b.tasks[req.Name]
	if !ok || (b.Catalog().Tool(req.Name).Private && !req.Caller.Operator) {
		return nil, service.Unknown("tool", req.Name, nil)
	}
	input, err := t.input()
	if err != nil {
		return nil, err
	}
	complete := *req
	if complete.Args, err = input.Complete(req.Args); err != nil {
		return service.Refuse(service.BadArguments, "invalid arguments for %s: %v", req.Name, err), nil
	}
	return t.handle(ctx, &complete)
}

// define makes a task that changes nothing, and answers with a bare value.
func define(name, title, description, input string, answer func(context.Context, service.Caller, rawjson.Object) (json.RawMessage, error)) Task {
	tool := service.NewTool(service.Definition{
		Name: name, Description: description,
		InputSchema: json.RawMessage(`{"type":"object","properties":{` + input + `},"additionalProperties":false}`),
		Hints:       service.Hints{Title: title, ReadOnly: new(true), Destructive: new(false), Idempotent: new(true), OpenWorld: new(false)},
	})
	// The answer depends on the gateway that was asked, and a job may run on another.
	tool.Tasks = service.TasksForbidden
	return Task{tool, func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		args, _ := rawjson.Parse(req.Args) // checked against the schema
		value, err := answer(ctx, req.Caller, args)
		if err != nil {
			return nil, err
		}
		return service.Structured(value), nil
	}}
}
