package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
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

// An Envelope is a request as it crosses the broker.
type Envelope struct {
	service.Request
	// Timeout stands for the deadline, since clocks differ. Zero means none.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Key makes it a kept call: the worker runs it at most once however often
	// it is sent, and holds its outcome until told to forget it.
	Key string `json:"key,omitempty"`
	// Listens says that the caller wants notices.
	Listens bool `json:"listens,omitempty"`
}

// Encode returns the envelope's bytes.
func (e Envelope) Encode() (Message, error) {
	args := e.Args
	e.Args = nil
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
	if failure != nil || reply.NeedsInput() || reply.Refusal != "" {
		var err error
		if data, err = Verbatim(&head); err != nil {
			return EncodeOutcome(nil, fmt.Errorf("the service's reply is not JSON: %w", err))
		}
	}
	if data = append(data, '\n'); result != nil {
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

// How often workers and callers show that they live, and how long a silence
// means that they do not.
const (
	Pulse   = 1500 * time.Millisecond
	Silence = 6 * time.Second
)

// A Heartbeat says that a worker is alive. An [Announcement] of each of its
// services goes before it.
type Heartbeat struct {
	// Protocol and Instance keep their form in every revision.
	Protocol int `json:"protocol"`
	// Instance tells this run of the worker from others of the same name.
	Instance string    `json:"instance"`
	Version  string    `json:"version,omitempty"`
	Started  time.Time `json:"started"`
	Services []string  `json:"services"`
	MaxCalls int       `json:"max_calls"`
	// MaxRequest and MaxDepth are its limits on a call's arguments. Zero is no limit.
	MaxRequest int `json:"max_request,omitempty"`
	MaxDepth   int `json:"max_depth,omitempty"`
	// Draining means that it takes no new calls, and Gone that it has stopped.
	Draining bool `json:"draining,omitempty"`
	Gone     bool `json:"gone,omitempty"`
}

// An Announcement says that a worker hosts a service. The service's name is
// in the subject, where the broker checks it against the worker's credential.
type Announcement struct {
	Instance string        `json:"instance"`
	Digest   string        `json:"digest"`
	State    service.State `json:"state"`
	Error    string        `json:"error,omitempty"`
	// Timeout is how long the worker gives a call to the service.
	Timeout time.Duration `json:"timeout"`
}

// Digest identifies an encoded catalog.
func Digest(catalog []byte) string {
	sum := sha256.Sum256(catalog)
	return hex.EncodeToString(sum[:])
}
