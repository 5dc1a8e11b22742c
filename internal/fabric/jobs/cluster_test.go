package jobs_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

// A cluster has a code of its own for a write that meets another under way.
func TestRacingChangesOnAClusterAreApplied(t *testing.T) {
	t.Parallel()
	l := newLab(t, fmt.Sprintf("broker: {url: %q}", testapp.Cluster(t)[0]))
	for range 3 {
		o := order("once", testapp.Work{Millis: 600_000})
		o.ID = jobs.NewID()
		must(l.Submit(t.Context(), o))
		l.until(t, o.ID, jobs.Noticed)
		outcomes := make(chan error, 8)
		for range cap(outcomes) {
			go func() { outcomes <- l.Cancel(t.Context(), o.ID) }()
		}
		for range cap(outcomes) {
			if err := <-outcomes; err != nil && !errors.Is(err, jobs.ErrEnded) {
				t.Error(err)
			}
		}
	}
}
