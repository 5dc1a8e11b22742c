package wire

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// The flow of large messages. Together these hold what is in flight well
// below the 64 MB at which NATS drops a reader.
const (
	chunkSize  = 256 << 10
	window     = 4 // chunks sent ahead of their acknowledgements
	lanes      = 8 // large messages under way at once
	ackTimeout = 10 * time.Second
)

// Errors of a message that did not arrive whole.
var (
	ErrBroken   = errors.New("part of a large message was lost")
	ErrTooLarge = errors.New("message too large")
)

// Lanes bounds the large messages that the pipes sharing it send at once.
type Lanes chan struct{}

// NewLanes makes [Lanes].
func NewLanes() Lanes { return make(Lanes, lanes) }

// A Pipe is one end of one call. It carries messages of any size, the large
// ones in acknowledged chunks.
type Pipe struct {
	Conn    *nats.Conn
	Subject string
	// Bounce, if set, is told when nobody hears the start of a message.
	Bounce string
	Caller string
	Call   uint64
	Lanes  Lanes
	// Closed stops a message under way.
	Closed <-chan struct{}

	sending sync.Mutex
	acks    atomic.Pointer[chan struct{}]
	partial []byte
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
	size := min(chunkSize, max(int(p.Conn.MaxPayload())-frameOverhead, frameOverhead))
	if frame.Total <= size {
		return p.publish(frame, m, size, p.Bounce)
	}
	if err := p.await(ctx, p.Lanes, nil, nil); err != nil {
		return err
	}
	defer func() { <-p.Lanes }()
	acks := make(chan struct{}, window)
	p.acks.Store(&acks)
	for sent, bounce := 0, p.Bounce; frame.Offset < frame.Total; sent, bounce = sent+1, "" {
		if sent >= window {
			if err := p.await(ctx, nil, acks, time.After(ackTimeout)); err != nil {
				return err
			}
		}
		if err := p.publish(frame, m, size, bounce); err != nil {
			return err
		}
		frame.Offset += size
	}
	return nil
}

func (p *Pipe) await(ctx context.Context, lane Lanes, ack <-chan struct{}, timeout <-chan time.Time) error {
	select {
	case lane <- struct{}{}:
	case <-ack:
	case <-timeout:
		return ErrBroken
	case <-p.Closed:
		return ErrBroken
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}

// Receive takes the frames of the other end, from one goroutine. It reports
// true once it has the whole of a message of at most limit bytes.
func (p *Pipe) Receive(f Frame, limit int) (body []byte, whole bool, err error) {
	switch {
	case f.Kind == Ack:
		if acks := p.acks.Load(); acks != nil {
			select {
			case *acks <- struct{}{}:
			default:
			}
		}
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
