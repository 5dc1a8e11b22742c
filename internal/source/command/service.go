// Package command makes a service of commands. No shell is involved: a value
// becomes part of one argument, whatever it holds.
package command

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Service runs its tools' commands.
type Service struct {
	service.Offer
	schema.Toolbox

	// Journal, if set before the first call, gets the stderr of each command that has ended.
	Journal *journal.Journal

	commands []*tool
	life     context.Context
	stop     context.CancelCauseFunc
	running  sync.RWMutex // each call holds it for reading
}

// New makes the service of an entry that has the key tasks. The account and the launcher may be nil.
func New(spec inventory.Service, account *service.Account, launcher proc.Launcher) (*Service, error) {
	s := new(Service)
	s.Account = account
	for _, name := range slices.Sorted(maps.Keys(spec.Commands)) {
		t, err := newTool(spec, spec.Commands[name])
		if err != nil {
			return nil, fmt.Errorf("task %s: %w", name, err)
		}
		t.launcher = launcher
		t.name, s.commands = name, append(s.commands, t)
		// A command checks its own arguments, as allow_dash is about those that were sent.
		s.Add(schema.Tool{Tool: describe(name, spec.Commands[name]), Prepare: schema.AsSent, Handle: func(ctx context.Context, req *service.Request) (*service.Reply, error) {
			reply, err := s.run(limit.WithClaim(ctx, req.Memory), t, req)
			if err != nil {
				return nil, err
			}
			return req.AwaitRoom(ctx, reply)
		}})
	}
	s.life, s.stop = context.WithCancelCause(context.Background())
	s.Publish(&service.Catalog{State: service.Ready, Kind: service.Command, Tools: s.Tools()})
	return s, nil
}

func describe(name string, t inventory.CommandTool) *service.Tool {
	def := service.NewTool(service.Definition{
		Name: name, Title: t.Title, Description: t.Description, InputSchema: t.InputSchema(),
		Hints: service.Hints{Title: t.Title, ReadOnly: t.ReadOnly, Destructive: t.Destructive, Idempotent: t.Idempotent, OpenWorld: t.OpenWorld},
	})
	def.Tags, def.Private, def.OnAll, def.Tasks = t.Tags, t.Private, t.OnAll, service.TaskSupport(t.TaskSupport)
	return def
}

// run calls a tool, and ends its command if the service is closed.
func (s *Service) run(ctx context.Context, t *tool, req *service.Request) (*service.Reply, error) {
	s.running.RLock()
	defer s.running.RUnlock()
	if s.life.Err() != nil {
		return nil, service.Errorf(service.CodeUnavailable, "the service has stopped")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })()
	return t.call(ctx, req, s.Journal)
}

// Probe looks for each task's program, and runs none.
func (s *Service) Probe(context.Context) service.Finding {
	var faults []string
	for _, t := range s.commands {
		if err := (proc.Command{Path: t.Run[0], Env: proc.Env(t.Env), Dir: t.Cwd}).Check(); err != nil {
			faults = append(faults, t.secrets.InErrors().Text(err.Error()))
		}
	}
	slices.Sort(faults)
	distinct := slices.Compact(slices.Clone(faults)) // tasks may share a program
	return service.Failing(distinct, len(s.commands)-len(faults)+len(distinct))
}

// Close ends the commands that are running, and waits for them.
func (s *Service) Close() error {
	s.stop(service.Errorf(service.CodeOutcomeUnknown, "the service stopped while the command ran"))
	s.running.Lock()
	defer s.running.Unlock()
	return nil
}
