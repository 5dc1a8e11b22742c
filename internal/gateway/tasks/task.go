// Package tasks is the MCP Tasks extension. A task is a job with an owner, so it
// lives in the broker, and any gateway can answer for it.
package tasks

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config is what [Tasks] are made of. The guard must have a broker.
type Config struct {
	Jobs      *jobs.Client
	Guard     *guard.Guard
	Services  service.Directory
	Inventory func() *inventory.Inventory
	Log       *slog.Logger
}

// Tasks are one gateway's access to the tasks. They are safe for concurrent use.
type Tasks struct {
	Config

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu       sync.Mutex
	attended map[string]bool   // the held jobs that this gateway has taken up: true until settled
	tallies  map[string]*tally // by user
	holding  sync.Mutex        // keeps identical calls from both making their task
}

// Start looks after the tasks that await approval, until Close.
func Start(config Config) *Tasks {
	t := &Tasks{Config: config, attended: map[string]bool{}, tallies: map[string]*tally{}}
	t.life, t.end = context.WithCancel(context.Background())
	t.work.Go(t.patrol)
	return t
}

// Close leaves every task to the other gateways, or to the next start.
func (t *Tasks) Close() {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.work.Wait()
}

// support is "" for a tool of which nobody says anything. The inventory
// overrules an author, except to allow what a tool forbids.
func (t *Tasks) support(svc string, tool *service.Tool) service.TaskSupport {
	switch marks := &t.Inventory().Gateway.Tasks; {
	case svc == "" || tool == nil || tool.Secret || tool.Tasks == service.TasksForbidden || marks.Forbidden.Covers(svc, tool.Name):
		return service.TasksForbidden
	case marks.Required.Covers(svc, tool.Name):
		return service.TasksRequired
	case marks.Optional.Covers(svc, tool.Name):
		return service.TasksOptional
	}
	return tool.Tasks
}

// Required reports whether a tool runs only as a task.
func (t *Tasks) Required(svc string, tool *service.Tool) bool {
	return t.support(svc, tool) == service.TasksRequired
}

// find returns a nil tool if no worker has it now.
func (t *Tasks) find(req *service.Request) (*service.Catalog, *service.Tool) {
	s := t.Services.Get(req.Service)
	if s == nil {
		return nil, nil
	}
	catalog := s.Catalog()
	return catalog, catalog.Tool(req.Name)
}

// version is the format of a note.
const version = 1

// A note marks a job as a task. It holds what delivery needs to know of a tool
// that may be gone by then.
type note struct {
	Version int                       `json:"task"`
	Shape   publish.Shape             `json:"shape,omitzero"`
	Rules   []service.ResultGuardrail `json:"rules,omitempty"`
	// Progress is the last that the tool reported before its call became a job.
	Progress rawjson.Object `json:"progress,omitempty"`
	// Call is the record of a call that awaits approval, and Waiting says for whom.
	Call    service.Call `json:"call,omitzero"`
	Waiting string       `json:"waiting,omitempty"`
}

func newNote(catalog *service.Catalog, tool *service.Tool) note {
	return note{Version: version, Shape: publish.ShapeOf(catalog, tool), Rules: tool.ResultGuardrails}
}

// errUnknown is also the answer for someone else's task.
var errUnknown = service.Errorf(service.CodeInvalidParams, "unknown task: it may have expired (jobs.keep)")

func noteOf(job *jobs.Job) (n note, err error) {
	switch err := json.Unmarshal(job.Note, &n); {
	case n.Version > version:
		return n, fmt.Errorf("the task is stored in version %d, and this release reads version %d: upgrade toolfab", n.Version, version)
	case err != nil || n.Version == 0:
		return n, errUnknown
	}
	return n, nil
}

// own returns the outline of one of the caller's tasks.
func (t *Tasks) own(ctx context.Context, c service.Caller, id string) (*jobs.Job, note, error) {
	job, err := t.Jobs.Outline(ctx, id)
	if err != nil {
		return nil, note{}, orUnknown(err)
	}
	if job.Operator || job.Owner != c.User {
		return nil, note{}, errUnknown
	}
	n, err := noteOf(job)
	return job, n, err
}

func orUnknown(err error) error {
	if errors.Is(err, jobs.ErrUnknown) {
		return errUnknown
	}
	return err
}
