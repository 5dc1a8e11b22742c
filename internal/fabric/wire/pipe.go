package wire

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// maxUnpaced is the size up to which a message is one frame, sent at once.
	maxUnpaced = 4 << 10
	ackTimeout = 10 * time.Second
	// A chunk goes out after maxStall even if the window is full, since all
	// those in it may have been lost.
	maxStall = 3 * time.Second
)

// Errors of a message that did not arrive whole.
var (
	ErrBroken   = errors.New("part of a large message was lost")
	ErrTooLarge = errors.New("message too large")
)

// A Pipe is one end of one call. It carries messages of any size, the large
// ones in acknowledged chunks.
type Pipe struct {
	Conn    *nats.Conn
	Subject string
	// Bounce, if set, is told when nobody hears the start of a message.
	Bounce string
	Caller string
	Call   uint64
	Link   *Link
	// Closed stops a message under way.
	Closed <-chan struct{}

	sending sync.Mutex
	partial []byte

	mu       sync.Mutex
	unacked  []chunk       // oldest first
	allAcked chan struct{} // closed when unacked is next empty; may be nil
}

// Signal sends a frame that has no body. The protocol survives its loss.
func (p *Pipe) Signal(kind Kind) {
	_ = p.publish(Frame{Kind: kind, Caller: p.Caller, Call: p.Call}, nil, 0, "")
}

// frameBuffers can be used again at once, since the connection copies what it sends.
var frameBuffers = sync.Pool{New: func() any { return new([]byte) }}

// publish sends a frame whose body is up to size bytes of m, from the frame's offset.
func (p *Pipe) publish(f Frame, m Message, size int, bounce string) error {
	data := frameBuffers.Get().(*[]byte)
	defer frameBuffers.Put(data)
	*data = m.appendRange(f.Append((*data)[:0]), f.Offset, f.Offset+size)
	return p.Conn.PublishMsg(&nats.Msg{Subject: p.Subject, Reply: bounce, Data: *data})
}

// Send sends a message. After an error, the other end does not have all of it.
func (p *Pipe) Send(ctx context.Context, kind Kind, m Message) error {
	p.sending.Lock()
	defer p.sending.Unlock()
	frame := Frame{Kind: kind, Caller: p.Caller, Call: p.Call, Total: m.size()}
	if frame.Total <= min(maxUnpaced, p.maxBody()) {
		return p.publish(frame, m, frame.Total, p.Bounce)
	}
	err := p.sendChunks(ctx, frame, m)
	if err == nil && kind == Outcome {
		p.awaitAcks(ctx) // once the call has ended, none would reach the link
	}
	if err != nil || kind == Outcome {
		p.dropUnacked(time.Now())
	}
	return err
}

func (p *Pipe) maxBody() int { return max(int(p.Conn.MaxPayload())-frameOverhead, frameOverhead) }

// sendChunks sends the last byte by itself, as the last frame is not acknowledged.
func (p *Pipe) sendChunks(ctx context.Context, f Frame, m Message) error {
	lane := p.Link.lanesFor(f.Total)
	if err := p.await(ctx, lane, nil, nil); err != nil {
		return err
	}
	defer func() { <-lane }()
	p.dropUnacked(time.Now().Add(-maxStall)) // of an earlier message
	for bounce := p.Bounce; f.Offset < f.Total-1; bounce = "" {
		size, err := p.sendChunk(ctx, f, m, bounce)
		if err != nil {
			return err
		}
		f.Offset += size
	}
	return p.publish(f, m, 1, "")
}

func (p *Pipe) sendChunk(ctx context.Context, f Frame, m Message, bounce string) (size int, err error) {
	if err := p.await(ctx, p.Link.turn, nil, nil); err != nil {
		return 0, err
	}
	defer func() { <-p.Link.turn }()
	for until := time.Now().Add(maxStall); p.Link.full() && time.Now().Before(until); {
		if err := p.await(ctx, nil, p.Link.progress, time.After(time.Until(until))); err != nil {
			return 0, err
		}
	}
	if p.dropUnacked(time.Now().Add(-ackTimeout)) {
		return 0, ErrBroken
	}
	c := p.Link.next(min(f.Total-1-f.Offset, p.maxBody()))
	p.mu.Lock()
	p.unacked = append(p.unacked, c)
	p.mu.Unlock()
	return int(c.size), p.publish(f, m, int(c.size), bounce)
}

// await waits to put a token in a channel, or for a signal or a timeout. It fails
// if the call ends first.
func (p *Pipe) await(ctx context.Context, tokens chan<- struct{}, signal <-chan struct{}, timeout <-chan time.Time) error {
	select {
	case tokens <- struct{}{}:
	case <-signal:
	case <-timeout:
	case <-p.Closed:
		return ErrBroken
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

func (p *Pipe) awaitAcks(ctx context.Context) {
	done := make(chan struct{})
	p.mu.Lock()
	waiting := len(p.unacked) > 0
	p.allAcked = done
	p.mu.Unlock()
	if waiting {
		_ = p.await(ctx, nil, done, time.After(ackTimeout)) // the message is out either way
	}
}

// dropUnacked gives up on the chunks that were sent by a time, and reports
// whether there were any.
func (p *Pipe) dropUnacked(by time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := slices.IndexFunc(p.unacked, func(c chunk) bool { return c.sentAt.After(by) })
	if n < 0 {
		n = len(p.unacked)
	}
	if n > 0 {
		p.Link.settle(p.unacked[n-1])
		p.unacked = p.unacked[n:]
	}
	return n > 0
}

func (p *Pipe) acknowledge() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unacked) == 0 {
		return
	}
	p.Link.acknowledge(p.unacked[0])
	if p.unacked = p.unacked[1:]; len(p.unacked) == 0 && p.allAcked != nil {
		close(p.allAcked)
		p.allAcked = nil
	}
}

// Receive takes the frames of the other end, from one goroutine. It reports
// true once it has the whole of a message of at most limit bytes.
func (p *Pipe) Receive(f Frame, limit int) (body []byte, whole bool, err error) {
	switch {
	case f.Kind == Ack:
		p.acknowledge()
		return nil, false, nil
	case f.Kind < Request || f.Kind > Outcome: // a signal, perhaps of a later release
		return nil, false, nil
	case f.Total > limit:
		return nil, false, ErrTooLarge
	case len(f.Body) == f.Total:
		return f.Body, true, nil
	case f.Offset == 0:
		p.partial = make([]byte, 0, f.Total)
	case f.Offset != len(p.partial) || f.Total != cap(p.partial):
		return nil, false, ErrBroken
	}
	p.partial = append(p.partial, f.Body...)
	if len(p.partial) < f.Total {
		p.Signal(Ack)
		return nil, false, nil
	}
	body, p.partial = p.partial, nil
	return body, true, nil
}
