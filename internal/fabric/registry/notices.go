package registry

import (
	"encoding/json"
	"sync"

	"github.com/toolfab/toolfab/internal/service"
)

// maxBacklog bounds, in bytes, the notices that wait for one slow caller.
const maxBacklog = 4 << 20

// notices carries a call's notices from the registry's loop, which must not
// wait, to the goroutine that made the call.
type notices struct {
	ready chan struct{}

	mu      sync.Mutex
	backlog [][]byte
	size    int
}

// add drops the oldest notices to make room, since later progress replaces them.
func (n *notices) add(body []byte) {
	n.mu.Lock()
	for len(n.backlog) > 0 && n.size+len(body) > maxBacklog {
		n.size, n.backlog = n.size-len(n.backlog[0]), n.backlog[1:]
	}
	n.backlog, n.size = append(n.backlog, body), n.size+len(body)
	n.mu.Unlock()
	select {
	case n.ready <- struct{}{}:
	default:
	}
}

func (n *notices) deliver(sink func(service.Notice)) {
	n.mu.Lock()
	backlog := n.backlog
	n.backlog, n.size = nil, 0
	n.mu.Unlock()
	for _, body := range backlog {
		var notice service.Notice
		if json.Unmarshal(body, &notice) != nil {
			continue
		}
		// A worker may speak of its call, and of nothing else.
		switch notice.Method {
		case service.Progress, service.Log, service.Subscribed, service.ResourceUpdated:
			sink(notice)
		}
	}
}
