package jobs

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// FailUnfinished is for a store that was restored from a backup, before any
// dispatcher sees it. A job that had not ended then may have run since, so it
// fails as "outcome unknown", unless it is safe to repeat. It counts both kinds.
func (c *Client) FailUnfinished(ctx context.Context) (failed, repeatable int, err error) {
	jobs, err := c.survey(ctx)
	if err != nil {
		return 0, 0, err
	}
	unknown := service.Errorf(service.CodeOutcomeUnknown, "the job was restored from a backup taken before it ended, and is not run again: outcome unknown")
	outcome := payload{JSON: rawjson.Marshal(registry.Outcome{Err: unknown})}
	for id, job := range jobs {
		if job.status.Ended() {
			continue
		} else if job.repeatable {
			repeatable++
			continue
		}
		_, err := c.change(ctx, id, func(r *record) error {
			for i := range r.Runs {
				if !r.Runs[i].finished() {
					r.Runs[i].finish(outcome, true)
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, ErrUnknown) {
			return 0, 0, fmt.Errorf("ending job %s: %w", id, err)
		}
		failed++
	}
	return failed, repeatable, nil
}
