package mcpdoor

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// keepAliveEvery is below the idle limit of common proxies.
const keepAliveEvery = 15 * time.Second

// A response is plain JSON, unless something must be sent before the answer:
// then it becomes an event stream.
type response struct {
	w http.ResponseWriter

	mu        sync.Mutex
	streaming bool
	closed    bool
	beat      *time.Timer
}

func (r *response) keepAlive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.beat = time.AfterFunc(keepAliveEvery, r.comment)
}

func (r *response) comment() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.event([]byte(":\n\n")) {
		r.beat.Reset(keepAliveEvery)
	}
}

func (r *response) send(m *mcp.Message) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.event(encodeEvent(m))
}

func encodeEvent(m *mcp.Message) []byte {
	text := append(make([]byte, 0, m.Body.Size()+160), "event: message\ndata: "...)
	return append(m.Append(text), "\n\n"...)
}

func (r *response) event(text []byte) bool {
	if r.closed {
		return false
	}
	if !r.streaming {
		r.streaming = true
		r.w.Header().Set("Content-Type", "text/event-stream")
		r.w.Header().Set("Cache-Control", "no-cache, no-transform")
		r.w.Header().Set("X-Accel-Buffering", "no")
	}
	control := http.NewResponseController(r.w)
	err := httpjson.Send(r.w, text)
	if err == nil {
		err = control.Flush()
	}
	// A writer that cannot flush still delivers the answer, when the handler returns.
	r.closed = err != nil && !errors.Is(err, http.ErrNotSupported)
	_ = control.SetWriteDeadline(time.Time{}) // a quiet stream is not a slow one
	return !r.closed
}

// finish sends the answer. The status counts only if no stream has begun.
func (r *response) finish(status int, m *mcp.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { r.closed = true }()
	if r.streaming {
		r.event(encodeEvent(m))
		return
	}
	pieces, size := m.Pieces()
	header := r.w.Header()
	header["Content-Type"], header["Content-Length"] = []string{"application/json"}, []string{strconv.Itoa(size)}
	r.w.WriteHeader(status)
	for _, piece := range pieces {
		if httpjson.Send(r.w, piece) != nil {
			return
		}
	}
}

// accept says that nothing needed an answer, unless a stream has begun.
func (r *response) accept() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if !r.streaming {
		r.w.WriteHeader(http.StatusAccepted)
	}
}

func (r *response) refuse(status int, id json.RawMessage, err *service.Error) {
	r.finish(status, &mcp.Message{ID: id, Error: err})
}

// close stops late notices, since net/http forbids writes after the handler returns.
func (r *response) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	if r.beat != nil {
		r.beat.Stop()
	}
}
