package tasks

import (
	"context"
	"errors"
	"sync"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
)

var errTooMany = errors.New("you have too many unfinished tasks (gateway.tasks.max_open): wait for one, or cancel it")

// A tally is the unfinished tasks that each user began on this gateway.
type tally struct {
	mu     sync.Mutex
	byUser map[string]map[string]bool // by id; false until its job is stored
}

// add counts a task if its user has fewer than most. If not, it returns those
// of theirs that are stored.
func (t *tally) add(user, id string, most int) (added bool, stored []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	open := t.byUser[user]
	if len(open) >= most {
		for id, isStored := range open {
			if isStored {
				stored = append(stored, id)
			}
		}
		return false, stored
	}
	t.set(user, id, false)
	return true, nil
}

func (t *tally) set(user, id string, stored bool) {
	if t.byUser == nil {
		t.byUser = map[string]map[string]bool{}
	}
	if t.byUser[user] == nil {
		t.byUser[user] = map[string]bool{}
	}
	t.byUser[user][id] = stored
}

// stored turns a reservation into a task.
func (t *tally) stored(user, reservation, id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byUser[user], reservation)
	t.set(user, id, true)
}

func (t *tally) remove(user, id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byUser[user], id)
	if len(t.byUser[user]) == 0 {
		delete(t.byUser, user)
	}
}

// reserve makes room for a task. The end of one is noticed a little late, so a
// full tally asks the broker.
func (t *Tasks) reserve(ctx context.Context, user, id string) error {
	most := t.Inventory().Gateway.Tasks.MaxOpen
	added, stored := t.open.add(user, id, most)
	for ; !added && len(stored) > 0; stored = stored[1:] {
		job, err := t.Jobs.Outline(ctx, stored[0])
		if err != nil && !errors.Is(err, jobs.ErrUnknown) {
			return err
		}
		if err != nil || job.Status.Ended() {
			t.open.remove(user, stored[0])
			added, _ = t.open.add(user, id, most)
		}
	}
	if !added {
		return errTooMany
	}
	return nil
}
