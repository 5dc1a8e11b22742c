package mcpdoor

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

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
