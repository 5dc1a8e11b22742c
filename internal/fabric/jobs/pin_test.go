package jobs_test

import (
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
)

func TestAPinnedJobWaitsRatherThanRunAnotherDefinition(t *testing.T) {
	t.Parallel()
	exact := order("echo", map[string]string{"text": "hi"})
	exact.Exact = service.NewTool(service.Definition{Name: "echo", Description: "As it was."})
	exact.Timeout = 300 * time.Millisecond
	if job := must(newLab(t, "").Run(t.Context(), exact, nil)); job.Status != jobs.Failed || job.Runs[0].Worker != "" {
		t.Errorf("got %+v", job)
	}
}
