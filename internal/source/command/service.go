// Package command makes a service of commands. No shell is involved: a value
// becomes part of one argument, whatever it holds.
package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Service runs its tasks' commands.
type Service struct {
	service.Offer
	tasks map[string]*task

	life    context.Context
	stop    context.CancelCauseFunc
	running sync.RWMutex // each call holds it for reading
}

// New makes the service of an entry that has tasks.
func New(spec inventory.Service) (*Service, error) {
	s := &Service{tasks: map[string]*task{}}
	catalog := &service.Catalog{State: service.Ready, Kind: service.Command}
	for _, name := range slices.Sorted(maps.Keys(spec.Commands)) {
		t, err := newTask(spec, spec.Commands[name])
		if err != nil {
			return nil, fmt.Errorf("task %s: %w", name, err)
		}
		s.tasks[name], catalog.Tools = t, append(catalog.Tools, describe(name, spec.Commands[name]))
	}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.Publish(catalog)
	return s, nil
}

func describe(name string, t inventory.CommandTool) *service.Tool {
	tool := service.NewTool(service.Definition{
		Name: name, Title: t.Title, Description: t.Description, InputSchema: t.InputSchema(),
		Hints: service.Hints{Title: t.Title, ReadOnly: t.ReadOnly, Destructive: t.Destructive, Idempotent: t.Idempotent, OpenWorld: t.OpenWorld},
	})
	tool.Tags, tool.Private, tool.OnAll, tool.Tasks = t.Tags, t.Private, t.OnAll, service.TaskSupport(t.TaskSupport)
	return tool
}

// Handle runs a task.
func (s *Service) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	t := s.tasks[req.Name]
	if t == nil || req.Method != service.CallTool {
		return nil, s.Catalog().Lacks(req)
	}
	s.running.RLock()
	defer s.running.RUnlock()
	if s.life.Err() != nil {
		return nil, service.Errorf(service.CodeUnavailable, "the service has stopped")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })()
	return t.call(ctx, req.Args)
}

// Close ends the commands that are running, and waits for them.
func (s *Service) Close() error {
	s.stop(service.Errorf(service.CodeOutcomeUnknown, "the service stopped while the command ran"))
	s.running.Lock()
	defer s.running.Unlock()
	return nil
}
