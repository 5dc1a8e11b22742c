package peers

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A note goes in parts to notePrefix + "SENDER.NOTE.LEFT", where LEFT counts
// the parts still to come. The last part has the reply subject.
const notePrefix = "toolfab.sessions."

const (
	// ackTimeout is how long a gateway that has died but is still listed delays a note.
	ackTimeout = 1500 * time.Millisecond
	// maxHearing bounds the notes that are acted on at once.
	maxHearing = 256
)

type notes struct {
	conn   *nats.Conn
	self   string
	others func() int

	sending sync.Mutex // keeps the parts of a note together
	sent    int

	sub     *nats.Subscription
	partial map[string]*partialNote // by sender; only the subscription's handler uses it
}

type partialNote struct {
	id    string
	data  []byte
	heard time.Time
}

// Tell sends a note and waits until each other gateway has acted on it, so that
// the client's next request finds it done wherever that lands.
func (n *notes) Tell(ctx context.Context, note []byte) (claimed bool) {
	if !n.conn.IsConnected() {
		return false
	}
	others := n.others()
	if others == 0 {
		_ = n.send(note, "") // for a gateway that is not listed yet
		return false
	}
	acks, err := n.conn.SubscribeSync(n.conn.NewInbox())
	if err != nil {
		return false
	}
	defer acks.Unsubscribe() //nolint:errcheck // fails only when the connection is closed
	if n.send(note, acks.Subject) != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	for range others {
		ack, err := acks.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		claimed = claimed || len(ack.Data) > 0
	}
	return claimed
}

func (n *notes) send(note []byte, reply string) error {
	n.sending.Lock()
	defer n.sending.Unlock()
	n.sent++
	parts := slices.Collect(slices.Chunk(note, int(max(n.conn.MaxPayload(), 1))))
	for i, part := range parts {
		left := len(parts) - 1 - i
		m := &nats.Msg{Subject: notePrefix + n.self + "." + strconv.Itoa(n.sent) + "." + strconv.Itoa(left), Data: part}
		if left == 0 {
			m.Reply = reply
		}
		if err := n.conn.PublishMsg(m); err != nil {
			return err
		}
	}
	return nil
}

// Listen passes on the other gateways' notes until Close.
func (n *notes) Listen(hear func(note []byte) bool) (err error) {
	hearing := make(chan struct{}, maxHearing)
	n.sub, err = n.conn.Subscribe(notePrefix+"*.*.*", func(m *nats.Msg) {
		note := n.assemble(m)
		if note == nil {
			return
		}
		hearing <- struct{}{}
		go func() {
			defer func() { <-hearing }()
			var ack []byte
			if hear(note) {
				ack = []byte("claimed")
			}
			_ = m.Respond(ack) // if it is lost, the sender times out
		}()
	})
	return err
}

// assemble returns a note at its last part. One that lost a part is no longer
// what was sent, and is dropped.
func (n *notes) assemble(m *nats.Msg) []byte {
	tokens := strings.Split(strings.TrimPrefix(m.Subject, notePrefix), ".")
	sender := tokens[0]
	left, err := strconv.Atoi(tokens[2])
	if sender == n.self || err != nil {
		return nil
	}
	p := n.partial[sender]
	if p == nil || p.id != tokens[1]+"."+tokens[2] {
		p = new(partialNote)
	}
	p.id, p.data, p.heard = tokens[1]+"."+strconv.Itoa(left-1), append(p.data, m.Data...), time.Now()
	maps.DeleteFunc(n.partial, func(from string, p *partialNote) bool { return from == sender || time.Since(p.heard) > time.Minute })
	if left > 0 {
		n.partial[sender] = p
		return nil
	}
	return p.data
}

// Close stops listening.
func (n *notes) Close() { _ = n.sub.Unsubscribe() } // it fails only if there is nothing to stop
