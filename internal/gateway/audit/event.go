// Package audit records who called what, which rule decided, and how it ended.
package audit

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// version is the format of a line.
const version = 1

// An Event is the end of a call, or its start if it has no outcome. Only ends
// are stored.
type Event struct {
	Version int `json:"v"`
	// Time is when the call started.
	Time    time.Time      `json:"time"`
	ID      string         `json:"id"`
	User    string         `json:"user,omitempty"`
	Groups  []string       `json:"groups,omitempty"`
	Method  service.Method `json:"method"`
	Service string         `json:"service"`
	// Task is the tool, prompt or resource, as its service names it.
	Task    string          `json:"task"`
	Outcome service.Outcome `json:"outcome,omitempty"`
	// Code is that of a protocol error. Its text may hold secrets, and is left out.
	Code       int     `json:"code,omitempty"`
	DurationMS float64 `json:"duration_ms"`
	// Rule is the rule that decided, if any did.
	Rule      string          `json:"rule,omitempty"`
	Redacted  []string        `json:"redacted,omitempty"`
	Approval  string          `json:"approval,omitempty"`
	Approver  string          `json:"approver,omitempty"`
	Job       string          `json:"job,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
}

// appendLine encodes the event as its tags say. Every call pays for this, and
// reflection would triple the price.
func (e *Event) appendLine(dst []byte) []byte {
	text := func(name, value string) {
		if value != "" {
			dst = rawjson.AppendQuote(append(dst, name...), value)
		}
	}
	list := func(name string, values []string) {
		for _, value := range values {
			dst, name = rawjson.AppendQuote(append(dst, name...), value), ","
		}
		if len(values) > 0 {
			dst = append(dst, ']')
		}
	}
	dst = strconv.AppendInt(append(dst, `{"v":`...), int64(e.Version), 10)
	dst = append(e.Time.UTC().AppendFormat(append(dst, `,"time":"`...), time.RFC3339Nano), '"')
	text(`,"id":`, e.ID)
	text(`,"user":`, e.User)
	list(`,"groups":[`, e.Groups)
	text(`,"method":`, string(e.Method))
	text(`,"service":`, e.Service)
	text(`,"task":`, e.Task)
	text(`,"outcome":`, string(e.Outcome))
	if e.Code != 0 {
		dst = strconv.AppendInt(append(dst, `,"code":`...), int64(e.Code), 10)
	}
	dst = strconv.AppendFloat(append(dst, `,"duration_ms":`...), e.DurationMS, 'f', -1, 64)
	text(`,"rule":`, e.Rule)
	list(`,"redacted":[`, e.Redacted)
	text(`,"approval":`, e.Approval)
	text(`,"approver":`, e.Approver)
	text(`,"job":`, e.Job)
	if len(e.Arguments) > 0 {
		dst = append(append(dst, `,"arguments":`...), e.Arguments...)
	}
	return append(dst, "}\n"...)
}
