package front

import (
	"io"
	"net/http"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// largeRequests is how many requests of the largest size may be open at once.
	largeRequests = 16
	// smallRequest is the size up to which limits.calls is bound enough.
	smallRequest = 64 << 10
)

// A Budget shares out the bytes of all the large requests that are open.
type Budget struct {
	largest int64
	share   *limit.Share
	memory  *limit.Memory
	hits    *limit.Hits
}

// NewBudget makes the budget for requests of at most largest bytes. Memory and hits may be nil.
func NewBudget(largest int64, memory *limit.Memory, hits *limit.Hits) *Budget {
	return &Budget{largest, limit.NewShare(largeRequests * largest), memory, hits}
}

// Meter counts a body as it arrives, so that a client cannot take room by
// merely declaring a length. The room is held until release.
func (b *Budget) Meter(r *http.Request, caller service.Caller) (_ *http.Request, release func()) {
	if r.ContentLength > b.largest {
		b.hits.Hit("limits.request", "user", caller.User) // the door refuses it unread
	}
	if r.ContentLength >= 0 && r.ContentLength <= smallRequest {
		return r, func() {}
	}
	body := &meteredBody{ReadCloser: r.Body, budget: b, user: caller.User, claim: b.memory.Claim(caller.User)}
	metered := *r // net/http looks at the type of the original's body
	metered.Body = body
	return &metered, func() {
		b.share.Give(body.user, body.held)
		body.claim.Release()
	}
}

type meteredBody struct {
	io.ReadCloser
	budget     *Budget
	user       string
	claim      *limit.Claim
	read, held int64
}

func (m *meteredBody) Read(p []byte) (int, error) {
	n, err := m.ReadCloser.Read(p)
	m.read += int64(n)
	switch b := m.budget; {
	case m.read > b.largest:
		b.hits.Hit("limits.request", "user", m.user) // the door reads no further
	case m.read <= smallRequest || n == 0:
	case !m.claim.CoverRequest(int(m.read)):
		return n, service.Errorf(service.CodeUnavailable, "the gateway has no room in memory for this request (limits.memory): send less, or try again later")
	case !b.share.Take(m.user, m.read-m.held):
		b.hits.Hit("limits.request", "user", m.user)
		return n, service.Errorf(service.CodeUnavailable, "the gateway's open requests may hold %d times limits.request, and your share of that is used: try again later", largeRequests)
	default:
		m.held = m.read
	}
	return n, err
}
