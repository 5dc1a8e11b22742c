package mcpdoor

import (
	"context"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A snapshot is what a client was last told of its lists.
type snapshot struct {
	publisher *publish.Publisher
	view      func() *publish.View
	sums      map[string]uint64 // by the method that announces a change
}

func (d *Door) snapshot(scope publish.Scope, caller service.Caller) *snapshot {
	s := &snapshot{publisher: d.publisher, view: func() *publish.View { return d.publisher.View(scope, caller) }}
	s.sums = fingerprints(s.view())
	return s
}

func fingerprints(v *publish.View) map[string]uint64 {
	return map[string]uint64{
		mcp.ToolsChanged:     v.Fingerprint(publish.Tools),
		mcp.PromptsChanged:   v.Fingerprint(publish.Prompts),
		mcp.ResourcesChanged: v.Fingerprint(publish.Resources) + 31*v.Fingerprint(publish.Templates),
	}
}

// follow announces each change to the client's own lists until the context ends.
func (s *snapshot) follow(ctx context.Context, announce func(method string)) {
	changes, stop := service.Changes(s.publisher.Watch)
	defer stop()
	for {
		for method, sum := range fingerprints(s.view()) {
			if s.sums[method] != sum {
				s.sums[method] = sum
				announce(method)
			}
		}
		select {
		case <-changes:
		case <-ctx.Done():
			return
		}
	}
}
