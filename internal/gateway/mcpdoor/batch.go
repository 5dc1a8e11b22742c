package mcpdoor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// One revision has JSON-RPC batches. Their responses are sent one by one, so
// that none waits for the slowest.
const (
	batchRevision = "2025-03-26"
	maxBatch      = 256
)

func isBatch(data []byte) bool { return bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n"), []byte("[")) }

// unbatch splits a batch from a session, which is nil if there is none.
func unbatch(s *session, data []byte) ([]json.RawMessage, *service.Error) {
	messages, err := rawjson.Elements(data)
	switch {
	case err != nil:
		return nil, service.Errorf(service.CodeParse, "invalid JSON: %v", err)
	case s == nil || s.revision != batchRevision:
		return nil, service.Errorf(service.CodeInvalidRequest, "only a session of revision %s has batches: send one message at a time", batchRevision)
	case len(messages) == 0 || len(messages) > maxBatch:
		return nil, service.Errorf(service.CodeInvalidRequest, "a batch holds 1 to %d messages", maxBatch)
	}
	return messages, nil
}

// postBatch answers a batch's requests side by side, on one event stream.
func (d *Door) postBatch(ctx context.Context, batch *exchange, body []byte, out *response) {
	if batch.header.Get(mcp.HeaderSession) != "" {
		l := d.enter(batch, out)
		if l == nil {
			return
		}
		defer d.sessions.leave(l)
	}
	messages, err := unbatch(batch.session, body)
	if err != nil {
		out.refuse(http.StatusBadRequest, nil, err)
		return
	}
	out.keepAlive()
	var answers handlers
	for _, data := range messages {
		m, malformed := d.parse(data)
		x := *batch
		x.Message, x.meta = &m, m.Body.Object("_meta")
		switch {
		case malformed != nil:
			out.send(&mcp.Message{ID: m.ID, Error: malformed})
		case !m.IsRequest():
			x.session.receive(m)
		case !x.headersAgree():
			out.send(&mcp.Message{ID: m.ID, Error: mismatch(routingHeaders)})
		default:
			ctx, done := x.begin(ctx)
			answers.Go(func() {
				defer done()
				out.send(new(d.answer(ctx, &x)))
			})
		}
	}
	answers.Wait()
	out.accept()
}

// handlers are goroutines whose panic is raised again in Wait, where net/http
// logs it. Left where it was, it would end the process.
type handlers struct {
	group sync.WaitGroup
	fault atomic.Pointer[string]
}

func (h *handlers) Go(handle func()) {
	h.group.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				h.fault.Store(new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
			}
		}()
		handle()
	})
}

func (h *handlers) Wait() {
	h.group.Wait()
	if fault := h.fault.Load(); fault != nil {
		panic(*fault)
	}
}
