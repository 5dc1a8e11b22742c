package wire

import (
	"sync"
	"time"
)

const (
	// maxDelay is how long a link's chunks may keep a heartbeat waiting.
	maxDelay = time.Second
	// The largest window is well below the 64 MB at which NATS drops a reader.
	minWindow, firstWindow, maxWindow = 32 << 10, 64 << 10, 8 << 20
	maxChunk                          = 256 << 10
	// lanes is how many messages may be under way at once, of those larger than
	// maxChunk, and again of the smaller ones.
	lanes = 8
)

// A Link paces the large messages of all calls to one peer. Heartbeats and pings
// share their connection, so it sends ahead of the acknowledgements only what the
// peer has lately taken within maxDelay.
type Link struct {
	large, medium chan struct{} // lanes
	turn          chan struct{} // full while a pipe sends a chunk, or waits to
	progress      chan struct{} // tells that pipe of an acknowledgement

	mu     sync.Mutex
	window int64
	// sent and acked count bytes. Chunks arrive in order, so an acknowledgement
	// also settles every earlier chunk, even one that was lost.
	sent, acked int64
}

// A chunk is one frame that awaits its acknowledgement.
type chunk struct {
	sentAt time.Time
	// end is the link's count of sent bytes with this chunk, and ahead is how
	// many of them were then unacknowledged.
	size, end, ahead int64
}

// NewLink makes a link that assumes a slow connection until it knows better.
func NewLink() *Link {
	return &Link{
		large: make(chan struct{}, lanes), medium: make(chan struct{}, lanes),
		turn: make(chan struct{}, 1), progress: make(chan struct{}, 1), window: firstWindow,
	}
}

func (l *Link) lanesFor(size int) chan struct{} {
	if size > maxChunk {
		return l.large
	}
	return l.medium
}

func (l *Link) full() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sent-l.acked >= l.window
}

// next counts a chunk of at most the given size as sent.
func (l *Link) next(most int) chunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	size := min(int64(most), l.window/4, maxChunk)
	l.sent += size
	return chunk{time.Now(), size, l.sent, l.sent - l.acked}
}

// acknowledge fits the window to the rate at which a chunk arrived. The window
// grows only while it is in use, as a small burst may pass faster than a large one.
func (l *Link) acknowledge(c chunk) {
	fits := c.ahead * int64(maxDelay) / max(int64(time.Since(c.sentAt)), 1)
	l.mu.Lock()
	if 2*c.ahead >= l.window {
		l.window += c.size
	}
	l.window = max(min(l.window, fits, maxWindow), minWindow)
	l.mu.Unlock()
	l.settle(c)
}

// settle stops counting a chunk, and those before it, against the window.
func (l *Link) settle(c chunk) {
	l.mu.Lock()
	l.acked = max(l.acked, c.end)
	l.mu.Unlock()
	select {
	case l.progress <- struct{}{}:
	default:
	}
}
