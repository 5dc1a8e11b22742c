package builtin

import (
	"slices"
	"testing"
)

func TestIndexesAreBuiltOneAtATimeUntilClosed(t *testing.T) {
	var a indexBuilder
	var built []string
	release := make(chan struct{})
	a.start(func() {
		<-release
		built = append(built, "first")
	})
	a.start(func() { built = append(built, "while busy") })
	close(release)
	a.close()
	a.start(func() { built = append(built, "after Close") })
	if !slices.Equal(built, []string{"first"}) {
		t.Errorf("built %q", built)
	}
}
