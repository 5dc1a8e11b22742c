package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolfab/toolfab/internal/base/names"
)

// An Error is a JSON-RPC error.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
	// Limit is the inventory key of the limit that a service met, if it met one.
	// It stays within the process.
	Limit string `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// The codes of JSON-RPC and MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// Toolfab's own codes, outside the range that JSON-RPC reserves.
const (
	// CodeUnavailable means that the request certainly did not run.
	CodeUnavailable = -31001
	// CodeOutcomeUnknown means that contact was lost, and it may have run.
	CodeOutcomeUnknown = -31002
	// CodeTimeout means that its deadline passed.
	CodeTimeout = -31003
	// CodeRefused means that a guard stopped a request that is no tool call.
	CodeRefused = -31004
)

// ErrHidden is a guard's answer for what the caller may not know of. A door
// words it exactly as it would for a name that does not exist.
var ErrHidden = errors.New("hidden from this caller")

// ErrUnanswered means that a request which changes something was sent to an
// API, and that no whole answer came.
var ErrUnanswered = Errorf(CodeOutcomeUnknown, "the request was sent, and its outcome is unknown: check before you repeat it")

// Errorf makes an [*Error].
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Exceeded is [Errorf] for a call that met a limit.
func Exceeded(limit string, code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Limit: limit}
}

// LimitOf names the limit that caused an error, or returns "".
func LimitOf(err error) string {
	if rpc, ok := errors.AsType[*Error](err); ok {
		return rpc.Limit
	}
	return ""
}

// Unknown is the error for a wrong name, with the closest right ones.
func Unknown(kind, name string, known []string) *Error {
	return Errorf(CodeInvalidParams, "unknown %s %q%s", kind, name, names.Hint(name, known))
}

// NotRunning is the error for a service that no worker has now.
func NotRunning(svc string) *Error {
	return Errorf(CodeUnavailable, "service %q is not running on any worker", svc)
}

// AsError gives any error its JSON-RPC form.
func AsError(err error) *Error {
	if rpc, ok := errors.AsType[*Error](err); ok {
		return &Error{Code: rpc.Code, Message: err.Error(), Data: rpc.Data}
	}
	if e, ok := errors.AsType[identified](err); ok {
		return &Error{Code: AsError(e.cause).Code, Message: err.Error()}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Errorf(CodeTimeout, "the call ran out of time: raise the service's timeout or limits.call_time if it needs longer")
	}
	return &Error{Code: CodeInternal, Message: err.Error()}
}
