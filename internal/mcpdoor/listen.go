package mcpdoor

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/publish"
	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// maxSubscriptions bounds the resources that one session or stream follows.
const maxSubscriptions = 256

// listen serves a stateless client's stream of notices.
func (d *Door) listen(ctx context.Context, x *exchange) (rawjson.Object, error) {
	wanted := x.Body.Object("notifications")
	var uris []string
	if raw := wanted.Get("resourceSubscriptions"); wanted == nil || (raw != nil && json.Unmarshal(raw, &uris) != nil) || len(uris) > maxSubscriptions {
		return nil, service.Errorf(service.CodeInvalidParams, "notifications must be an object, with at most %d resourceSubscriptions", maxSubscriptions)
	}
	if wanted.Get("taskIds") != nil && !x.takesTasks() {
		return nil, needsTasks("taskIds")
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

// subscribe returns once a resource's service has agreed. It then sends updates
// until the context ends, subscribing again if the service restarts.
func (d *Door) subscribe(ctx context.Context, work *sync.WaitGroup, x *exchange, uri string, send func(service.Notice)) error {
	first := make(chan error, 1)
	var once sync.Once
	work.Go(func() {
		for {
			err := d.follow(ctx, x, uri, send, func() {
				restarted := true
				once.Do(func() { restarted = false; first <- nil })
				if restarted { // it may have changed meanwhile
					send(service.Notice{Method: service.ResourceUpdated, Params: rawjson.Object{{Name: "uri", Value: rawjson.Quote(uri)}}})
				}
			})
			refused := false
			if once.Do(func() { refused = true; first <- err }); refused {
				return
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
				return
			}
		}
	})
	return <-first
}

func (d *Door) follow(ctx context.Context, x *exchange, uri string, send func(service.Notice), agreed func()) error {
	route, err := d.publisher.Route(ctx, x.scope, x.caller, publish.Resources, uri)
	if err != nil {
		return err
	}
	if route.Visible() && !route.Catalog().Subscribes {
		return service.Errorf(service.CodeInvalidParams, "the service of %q does not announce changes", uri)
	}
	agreed = sync.OnceFunc(agreed)
	_, err = route.Handle(ctx, &service.Request{Method: service.Subscribe, Caller: x.caller, Sink: func(n service.Notice) {
		switch n.Method {
		case service.Subscribed:
			agreed()
		case service.ResourceUpdated:
			agreed() // an update may overtake the acknowledgement, which send waits for
			if n.Params.Text("uri") == route.Entry.Task {
				n.Params = n.Params.With("uri", rawjson.Quote(uri))
			}
			send(n)
		}
	}})
	return err
}
