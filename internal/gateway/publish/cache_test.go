package publish

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/service"
)

type offering struct{ service.Offer }

func (*offering) Handle(context.Context, *service.Request) (*service.Reply, error) {
	return service.Text("ran"), nil
}

func (o *offering) offer(name string) {
	o.Publish(&service.Catalog{State: service.Ready, Tools: []*service.Tool{service.NewTool(service.Definition{Name: name})}})
}

// A slowGuard holds up the building of a view, once stalled is set.
type slowGuard struct {
	unguarded
	stalled          atomic.Bool
	building, finish chan struct{}
}

func (g *slowGuard) Sees(service.Caller, service.Method, string, string) bool {
	if g.stalled.CompareAndSwap(true, false) {
		close(g.building)
		<-g.finish
	}
	return true
}

func TestACallDoesNotWaitForAnotherServicesChange(t *testing.T) {
	steady, changing, services := new(offering), new(offering), new(service.Set)
	steady.offer("ping")
	changing.offer("old")
	services.Put("steady", steady)
	services.Put("changing", changing)
	guard := &slowGuard{building: make(chan struct{}), finish: make(chan struct{})}
	p := New(Config{Services: services, Guard: guard, Naming: Naming{Style: Short}})
	defer p.Close()
	p.View(Merged, service.Caller{})

	guard.stalled.Store(true)
	changing.offer("new")
	var lister sync.WaitGroup
	lister.Go(func() { p.View(Merged, service.Caller{}) })
	<-guard.building
	for scope, name := range map[Scope]string{Merged: "steady_ping", "changing": "new"} {
		if _, err := p.Route(t.Context(), scope, service.Caller{}, Tools, name); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	close(guard.finish)
	if _, err := p.Route(t.Context(), Merged, service.Caller{}, Tools, "changing_old"); err == nil {
		t.Error("a tool that has gone was found in the old view")
	}
	lister.Wait()
}

func TestWhatIsKeptForViewsFollowsTheMemoryLimit(t *testing.T) {
	const mib = 1 << 20
	for memory, want := range map[int64][2]int{128 * mib: {4, 8}, 8192 * mib: {64, 96}} {
		p := New(Config{Services: new(service.Set), Memory: limit.NewMemory(memory, nil)})
		defer p.Close()
		p.catalogChanged()
		s := p.cache.Load().stores
		s.noteList(100 * mib)
		if got := [2]int{s.pages.limit() / mib, s.derived.limit() / mib}; got != want {
			t.Errorf("with %d MiB, pages and indexes may take %v MiB, want %v", memory/mib, got, want)
		}
	}
}
