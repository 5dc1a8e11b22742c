package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A request and an outcome are each a line of JSON, then the arguments or the
// result as they are: the bulk is never encoded.

// HeadRoom is what a message may hold beyond a limit on its bulk.
const HeadRoom = 1 << 20

// GetCatalog is the method that a worker answers with a service's catalog,
// encoded, as the only member of its result.
const GetCatalog service.Method = "toolfab/catalog"

// Control is the method of an operator's requests, which package control makes and answers.
const Control service.Method = "toolfab/control"

// An Envelope is a request as it crosses the broker.
type Envelope struct {
	service.Request
	// Lent carries the request's Loan.
	Lent *service.Loan `json:"loan,omitempty"`
	// Timeout stands for the deadline, since clocks differ. Zero means none.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Key makes it a durable call: the worker runs it at most once however often
	// it is sent, and holds its outcome until told to forget it.
	Key string `json:"key,omitempty"`
	// Listens says that the caller wants notices.
	Listens bool `json:"listens,omitempty"`
	// Confirm says when the worker must send [Ready] and wait for [Start]. No clock
	// can tell it how long a request was on its way, or whether the caller gave up.
	Confirm Confirm `json:"confirm,omitempty"`
}

// Confirm is empty from a caller that does not answer [Ready].
type Confirm string

// When a worker asks before it starts a call.
const (
	Always Confirm = "always"
	// AfterPause spares a call that changes nothing the round trip, unless the
	// worker has just been paused.
	AfterPause Confirm = "after_pause"
)

// Encode returns the envelope's bytes.
func (e Envelope) Encode() (Message, error) {
	args := e.Args
	e.Args, e.Lent = nil, e.Loan
	head, err := Marshal(&e)
	return Message{append(head, '\n'), args}, err
}

// ParseEnvelope reads an envelope, whose arguments alias data.
func ParseEnvelope(data []byte) (*Envelope, error) {
	head, args, _ := bytes.Cut(data, []byte("\n"))
	e := new(Envelope)
	if err := Unmarshal(head, e); err != nil {
		return nil, fmt.Errorf("malformed request: %w", err)
	}
	e.Loan = e.Lent
	if len(args) > 0 {
		e.Args = args
	}
	return e, nil
}

type outcomeHead struct {
	service.Reply
	Error *service.Error `json:"error,omitempty"`
}

// EncodeOutcome returns the bytes of what a handler returned.
func EncodeOutcome(reply *service.Reply, failure error) Message {
	var head outcomeHead
	var result rawjson.Object
	if failure != nil {
		head.Error = service.AsError(failure)
	} else {
		head.Reply, result = *reply, reply.Result
		head.Result = nil
	}
	var data []byte
	if failure != nil || reply.NeedsInput() || reply.Refusal != "" || reply.Quotes {
		var err error
		if data, err = Verbatim(&head); err != nil {
			return EncodeOutcome(nil, fmt.Errorf("the service's reply is not JSON: %w", err))
		}
	}
	data = append(data, '\n')
	if result != nil {
		return withObject(data, result)
	}
	return Message{data}
}

// ParseOutcome reads what a handler returned. The result aliases data.
func ParseOutcome(data []byte) (*service.Reply, error) {
	line, result, _ := bytes.Cut(data, []byte("\n"))
	var head outcomeHead
	var err error
	if len(line) > 0 {
		err = json.Unmarshal(line, &head)
	}
	if err == nil && len(result) > 0 {
		head.Result, err = rawjson.Parse(result)
	}
	switch {
	case err != nil:
		return nil, service.Errorf(service.CodeInternal, "the worker's reply is malformed: %v", err)
	case head.Error != nil:
		return nil, head.Error
	}
	return &head.Reply, nil
}

// A Message is the bytes of a request, a notice or an outcome. It is in parts,
// so that its bulk is copied only into the frames that carry it.
type Message [][]byte

// bulk is the size from which a value is worth a part of its own.
const bulk = 4 << 10

// withObject is the message of head, which it appends to, and then an object.
func withObject(head []byte, o rawjson.Object) (m Message) {
	if o.Size() < bulk {
		return Message{o.Append(head)}
	}
	opening := byte('{')
	for _, member := range o {
		head, opening = append(rawjson.AppendQuote(append(head, opening), member.Name), ':'), ','
		if len(member.Value) < bulk {
			head = append(head, member.Value...)
		} else {
			m, head = append(m, head, member.Value), nil
		}
	}
	return append(m, append(head, '}'))
}

func (m Message) size() (n int) {
	for _, part := range m {
		n += len(part)
	}
	return n
}

// appendRange appends the bytes from one offset up to another, or to the end.
func (m Message) appendRange(data []byte, from, to int) []byte {
	for _, part := range m {
		within := func(offset int) int { return min(max(offset, 0), len(part)) }
		data = append(data, part[within(from):within(to)]...)
		from, to = from-len(part), to-len(part)
	}
	return data
}
