package jobs_test

import (
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

func TestAPinnedJobWaitsRatherThanRunAnotherDefinition(t *testing.T) {
	t.Parallel()
	pinned := order("echo", map[string]string{"text": "hi"})
	pinned.Pinned = service.NewTool(service.Definition{Name: "echo", Description: "As it was."})
	pinned.Timeout = 300 * time.Millisecond
	if job := must(newLab(t, "").Run(t.Context(), pinned, nil)); job.Status != jobs.Failed || job.Runs[0].Worker != "" {
		t.Errorf("got %+v", job)
	}
}
