package cli

import "testing"

func TestWithoutRepeats(t *testing.T) {
	if got := withoutRepeats("Traceback\nno module\nwill try again\nTraceback\nno module\n"); got != "will try again\nTraceback\nno module\n" {
		t.Errorf("got %q", got)
	}
}
