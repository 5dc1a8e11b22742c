package gateway

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	// largeRequests is how many requests of the largest size may be open at once.
	largeRequests = 16
	// smallRequest is the size up to which limits.calls is bound enough.
	smallRequest = 64 << 10
)

// A budget bounds the bytes of all the large requests that are open.
type budget struct {
	limit int64
	held  atomic.Int64
}

// meter counts a body as it arrives, so that a client cannot take room by
// merely declaring a length. The room is held until release.
func (b *budget) meter(r *http.Request) (_ *http.Request, release func()) {
	if r.ContentLength >= 0 && r.ContentLength <= smallRequest {
		return r, func() {}
	}
	body := &meteredBody{ReadCloser: r.Body, budget: b}
	metered := *r // net/http looks at the type of the original's body
	metered.Body = body
	return &metered, func() { b.held.Add(-body.read) }
}

type meteredBody struct {
	io.ReadCloser
	budget *budget
	read   int64
}

func (m *meteredBody) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.read += int64(n)
	if m.budget.held.Add(int64(n)) > m.budget.limit && m.read > smallRequest {
		return n, service.Errorf(service.CodeUnavailable, "the gateway's open requests already hold %d times limits.request: try again later", largeRequests)
	}
	return n, err
}
