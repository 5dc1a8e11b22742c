package tasks

import (
	"context"
	"errors"
	"sync"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
)

var errTooMany = errors.New("you have too many unfinished tasks (gateway.tasks.max_open): wait for one, or cancel it")

// A tally is the tasks that one user began here, less those found to have ended.
type tally struct {
	mu      sync.Mutex
	ids     []string
	storing int
}

// reserve makes room for a task, whose id must be reported once the broker has
// been asked to store it. Only a full tally looks for tasks that have ended.
func (t *Tasks) reserve(ctx context.Context, user string) (stored func(id string), err error) {
	t.mu.Lock()
	if t.tallies[user] == nil {
		t.tallies[user] = new(tally)
	}
	open, most := t.tallies[user], t.Inventory().Gateway.Tasks.MaxOpen
	t.mu.Unlock()

	open.mu.Lock()
	defer open.mu.Unlock()
	for unseen := len(open.ids); len(open.ids)+open.storing >= most; unseen-- {
		if unseen == 0 {
			return nil, errTooMany
		}
		job, err := t.Jobs.Outline(ctx, open.ids[0])
		if err != nil && !errors.Is(err, jobs.ErrUnknown) {
			return nil, err
		}
		if open.ids = open.ids[1:]; err == nil && !job.Status.Ended() {
			open.ids = append(open.ids, job.ID)
		}
	}
	open.storing++
	return func(id string) {
		open.mu.Lock()
		defer open.mu.Unlock()
		open.ids, open.storing = append(open.ids, id), open.storing-1
	}, nil
}
