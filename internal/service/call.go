package service

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// This file follows one call through its rounds: a record that the guards
// share, and the sealed state that carries it through the client.

// An Outcome is how a call ended.
type Outcome string

// The outcomes of a call.
const (
	OK         Outcome = "ok"
	Failed     Outcome = "tool_error"    // the tool reported an error
	Invalid    Outcome = "bad_arguments" // they do not fit the schema
	Errored    Outcome = "error"         // a protocol error, or a timeout
	Cancelled  Outcome = "cancelled"     // the caller left
	Unanswered Outcome = "unanswered"    // the caller never answered a question
	Hidden     Outcome = "hidden"        // policy or the lock hides it from the caller
	Rejected   Outcome = "rejected"      // a guardrail refused its arguments
	Limited    Outcome = "rate_limited"  // over a rate limit
	Held       Outcome = "held"          // the caller left while it waited for approval
	Joined     Outcome = "joined"        // an identical call used the approval
	Tasked     Outcome = "task"          // it went on as a task, whose job has the result
	Denied     Outcome = "denied"
	Expired    Outcome = "expired"
	Withheld   Outcome = "withheld" // it ran, but its result was not delivered
)

// Outcomes lists every outcome.
func Outcomes() []Outcome {
	return []Outcome{OK, Failed, Invalid, Errored, Cancelled, Unanswered, Hidden, Rejected, Limited, Held, Joined, Denied, Expired, Withheld, Tasked}
}

// A Call is the guards' record of a call. Only the goroutine that handles the
// current round may use it. The fields with JSON names last from round to round.
type Call struct {
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// Round counts from zero.
	Round int `json:"round"`
	// Approval is the approval under which it runs, which Approver gave.
	Approval string `json:"approval,omitempty"`
	Approver string `json:"approver,omitempty"`

	// Resumed means that an earlier round has been counted already.
	Resumed bool `json:"-"`
	// Rule is the rule that decided it. Outcome is set only by a guard that ends it.
	Rule     string   `json:"-"`
	Outcome  Outcome  `json:"-"`
	Redacted []string `json:"-"`
	// Job is the job that it goes on as. Deferred means that this one awaits
	// approval, and that whoever settles it will record it.
	Job      string `json:"-"`
	Deferred bool   `json:"-"`
}

type key struct{}

// WithCall puts a call's record in its context.
func WithCall(ctx context.Context, c *Call) context.Context { return context.WithValue(ctx, key{}, c) }

// CallFrom returns the context's record, or else one that nobody reads.
func CallFrom(ctx context.Context) *Call {
	if c, ok := ctx.Value(key{}).(*Call); ok {
		return c
	}
	return new(Call)
}

// Canonical spells JSON one way, whatever its spaces, escapes and order of
// keys. Numbers keep their digits, and JSON that is ambiguous stays as it is.
func Canonical(value json.RawMessage) json.RawMessage {
	if rawjson.IsNull(value) {
		return json.RawMessage("{}")
	}
	out := jsontext.Value(bytes.Clone(value))
	if err := out.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return value
	}
	return json.RawMessage(out)
}

// Digest identifies some names together with some JSON values.
func Digest(names []string, values ...json.RawMessage) []byte {
	h := sha256.New()
	h.Write(rawjson.Marshal(names))
	for _, value := range values {
		h.Write([]byte{0})
		h.Write(Canonical(value))
	}
	return h.Sum(nil)
}
