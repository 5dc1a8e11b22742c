package tasks

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
)

// The behaviour of tasks is tested through whole gateways, in internal/test/e2e.
func TestStoredVersions(t *testing.T) {
	stored, err := os.ReadFile("testdata/note-1.json")
	if err != nil {
		t.Fatal(err)
	}
	n, err := noteOf(&jobs.Job{Head: jobs.Head{Note: stored}})
	if err != nil || !n.Shape.Bare || len(n.Rules) != 1 || n.Call.Approval != "a7kq2m4xw3zd" {
		t.Errorf("read %+v, %v", n, err)
	}
	if _, err := noteOf(&jobs.Job{Head: jobs.Head{Note: []byte(`{"task":2}`)}}); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer version gave %v", err)
	}
}

func TestATallyForgetsAUserWithNoTasks(t *testing.T) {
	var open tally
	open.add("ann", "reserved", 1)
	open.stored("ann", "reserved", "job")
	if added, stored := open.add("ann", "another", 1); added || !slices.Equal(stored, []string{"job"}) {
		t.Errorf("a full tally gave %v, %q", added, stored)
	}
	open.remove("ann", "job")
	if len(open.byUser) > 0 {
		t.Errorf("it still holds %v", open.byUser)
	}
}
