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

	"golang.org/x/sync/singleflight"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config is what [Tasks] are made of. The guard must have a broker.
type Config struct {
	Jobs      *jobs.Client
	Guard     *guard.Guard
	Inventory func() *inventory.Inventory
	Log       *slog.Logger
}

// Tasks are one gateway's access to the tasks. They are safe for concurrent use.
// The steps of the chain also work on nil, and then make no task.
type Tasks struct {
	Config

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	chain  service.Handler
	inputs schema.Inputs
	open   tally
	// holding keeps identical calls from both making their task.
	holding singleflight.Group

	mu      sync.Mutex
	watched map[string]bool // the held jobs that this gateway has taken up: true until settled
}

// New makes the tasks of a gateway. Close must follow.
func New(config Config) *Tasks {
	t := &Tasks{Config: config, watched: map[string]bool{}}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Close leaves every task to the other gateways, or to the next start.
func (t *Tasks) Close() {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.work.Wait()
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

func newNote(c *service.Call) note {
	return note{Version: version, Shape: publish.ShapeOf(c.Catalog, c.Tool), Rules: c.Tool.ResultGuardrails}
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
