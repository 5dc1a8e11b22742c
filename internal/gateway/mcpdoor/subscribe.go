package mcpdoor

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// maxSubscriptions bounds the resources that one session or stream follows.
	maxSubscriptions = 256
	resubscribeAfter = time.Second
	// A guard that has refused, such as a rate limit, is asked less often.
	resubscribeIfRefused = time.Minute
)

// A subscription sends a client the updates of one resource.
type subscription struct {
	publisher *publish.Publisher
	scope     publish.Scope
	caller    service.Caller
	uri       string
	send      func(service.Notice)
}

// subscribe returns once a resource's service has agreed or refused. After it
// has agreed, updates are sent until the context ends.
func (d *Door) subscribe(ctx context.Context, work *sync.WaitGroup, x *exchange, uri string, send func(service.Notice)) error {
	s := &subscription{d.publisher, x.scope, x.caller, uri, send}
	var agreed atomic.Bool
	outcome := make(chan error, 2)
	work.Go(func() {
		err := s.follow(ctx, func() {
			agreed.Store(true)
			outcome <- nil
		})
		outcome <- err
		if agreed.Load() {
			s.renew(ctx, err)
		}
	})
	return <-outcome
}

// renew subscribes again each time that the service restarts, until the
// resource is hidden from the caller.
func (s *subscription) renew(ctx context.Context, ended error) {
	for !errors.Is(ended, service.ErrHidden) {
		pause := resubscribeAfter
		if ended != nil && service.AsError(ended).Code == service.CodeRefused {
			pause = resubscribeIfRefused
		}
		if service.Sleep(ctx, pause) != nil {
			return
		}
		ended = s.follow(ctx, s.sendMissed)
	}
}

// sendMissed says that the resource may have changed while nobody followed it.
func (s *subscription) sendMissed() {
	s.send(service.Notice{Method: service.ResourceUpdated, Params: rawjson.Object{{Name: "uri", Value: rawjson.Quote(s.uri)}}})
}

// follow relays updates for as long as one request to the service lasts. It
// calls agreed once, before the first.
func (s *subscription) follow(ctx context.Context, agreed func()) error {
	route, err := s.publisher.Route(ctx, s.scope, s.caller, publish.Resources, s.uri)
	if err != nil {
		return err
	}
	if route.Visible() && !route.Catalog().Subscribes {
		return service.Errorf(service.CodeInvalidParams, "the service of %q does not announce changes", s.uri)
	}
	agreed = sync.OnceFunc(agreed)
	_, err = route.Handle(ctx, &service.Request{Method: service.Subscribe, Caller: s.caller, Sink: func(n service.Notice) {
		switch n.Method {
		case service.Subscribed:
			agreed()
		case service.ResourceUpdated:
			agreed() // an update may overtake the acknowledgement
			if n.Params.Text("uri") == route.Entry.OwnName {
				n.Params = n.Params.With("uri", rawjson.Quote(s.uri))
			}
			s.send(n)
		}
	}})
	return err
}

// listen serves a stateless client's stream of notices.
func (d *Door) listen(ctx context.Context, x *exchange) (rawjson.Object, error) {
	wanted := x.Body.Object("notifications")
	var uris []string
	if raw := wanted.Get("resourceSubscriptions"); wanted == nil || (raw != nil && json.Unmarshal(raw, &uris) != nil) || len(uris) > maxSubscriptions {
		return nil, service.Errorf(service.CodeInvalidParams, "notifications must be an object, with at most %d resourceSubscriptions", maxSubscriptions)
	}
	if wanted.Get("taskIds") != nil && !x.takesTasks() {
		return nil, mcp.NeedsTasks("taskIds")
	}
	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.draining, cancel)()

	id := rawjson.Object{{Name: mcp.MetaSubscription, Value: x.ID}}
	acknowledged := make(chan struct{})
	send := func(n service.Notice) {
		<-acknowledged
		x.send(&mcp.Message{Method: n.Method, Body: n.Params.With("_meta", n.Params.Object("_meta").With(mcp.MetaSubscription, x.ID).JSON())})
	}
	var honoured rawjson.Object
	methods := map[string]bool{}
	for key, method := range map[string]string{"toolsListChanged": mcp.ToolsChanged, "promptsListChanged": mcp.PromptsChanged, "resourcesListChanged": mcp.ResourcesChanged} {
		if methods[method] = wanted.True(key); methods[method] {
			honoured = honoured.With(key, json.RawMessage("true"))
		}
	}
	var followed []string
	for _, uri := range uris {
		if d.subscribe(ctx, &work, x, uri, send) == nil {
			followed = append(followed, uri)
		}
	}
	if len(followed) > 0 {
		honoured = honoured.With("resourceSubscriptions", rawjson.Marshal(followed))
	}
	lists := d.snapshot(x.scope, x.caller)
	x.send(&mcp.Message{Method: service.Subscribed, Body: rawjson.Object{{Name: "notifications", Value: honoured.JSON()}, {Name: "_meta", Value: id.JSON()}}})
	close(acknowledged)
	lists.follow(ctx, func(method string) {
		if methods[method] {
			send(service.Notice{Method: method})
		}
	})
	return rawjson.Object{{Name: "_meta", Value: id.JSON()}}, nil
}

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
