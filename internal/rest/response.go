package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	jsonType = "application/json"
	// wholeType, in Accept, asks for the whole MCP result instead of its value.
	wholeType = "application/vnd.toolfab.result+json"
)

// A Failure is the body of an error, in the shape that sign-in uses too.
type Failure struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
	// Result is what a failed tool returned besides text.
	Result json.RawMessage `json:"result,omitempty"`

	status int
	allow  string
}

// Fail makes a failure.
func Fail(status int, code, format string, args ...any) *Failure {
	return &Failure{status: status, Code: code, Description: fmt.Sprintf(format, args...)}
}

// Write answers a request with the failure.
func (f *Failure) Write(w http.ResponseWriter) {
	if f.allow != "" {
		w.Header().Set("Allow", f.allow)
	}
	write(w, f.status, jsonType, rawjson.Marshal(f))
}

// WriteJSON answers a request with a value.
func WriteJSON(w http.ResponseWriter, value json.RawMessage) {
	write(w, http.StatusOK, jsonType, value)
}

func write(w http.ResponseWriter, status int, contentType string, body json.RawMessage) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)+1))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that left needs no answer
	_, _ = w.Write([]byte{'\n'})
}

func badArguments(format string, args ...any) *Failure {
	return Fail(http.StatusBadRequest, string(service.BadArguments), format, args...)
}

func wrongMethod(allow, advice string) *Failure {
	return &Failure{status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Description: advice, allow: allow}
}

func failureOf(err error) *Failure {
	if errors.Is(err, service.ErrCannotAsk) {
		return Fail(http.StatusUnprocessableEntity, "needs_client", "the task asked for something that only an MCP client can give: call it at /mcp")
	}
	rpc := service.AsError(err)
	f := &Failure{status: http.StatusBadGateway, Code: "service_error", Description: rpc.Message}
	switch rpc.Code {
	case service.CodeInvalidParams:
		f.status, f.Code = http.StatusBadRequest, string(service.BadArguments)
	case service.CodeRefused:
		f.status, f.Code = http.StatusForbidden, string(service.Forbidden)
	case service.CodeMissingCapability:
		f.status, f.Code = http.StatusUnprocessableEntity, "needs_client"
	case service.CodeOutcomeUnknown:
		f.Code = "outcome_unknown"
	case service.CodeUnavailable:
		f.status, f.Code = http.StatusServiceUnavailable, "unavailable"
	case service.CodeTimeout:
		f.status, f.Code = http.StatusGatewayTimeout, "timeout"
	}
	return f
}

func writeReply(w http.ResponseWriter, r *http.Request, reply *service.Reply) {
	whole := strings.Contains(r.Header.Get("Accept"), wholeType)
	switch {
	case reply.Failed():
		f := Fail(refusalStatus(reply.Refusal), cmp.Or(string(reply.Refusal), "tool_error"), "%s", reply.Text())
		if f.Result = richValue(reply); whole {
			f.Result = reply.Result.JSON()
		}
		if reply.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(reply.RetryAfter.Seconds())))
		}
		f.Write(w)
	case whole:
		write(w, http.StatusOK, wholeType, reply.Result.JSON())
	default:
		value := richValue(reply)
		if value == nil {
			value = rawjson.Quote(reply.Text())
		}
		WriteJSON(w, value)
	}
}

func refusalStatus(why service.Refusal) int {
	switch why {
	case service.BadArguments:
		return http.StatusBadRequest
	case service.Forbidden:
		return http.StatusForbidden
	case service.RateLimited:
		return http.StatusTooManyRequests
	}
	return http.StatusUnprocessableEntity
}

// richValue is a result's structured content, or else its blocks if some are
// not text. It is nil for text alone.
func richValue(reply *service.Reply) json.RawMessage {
	// Some servers send null beside their text to mean no structured content.
	if value := reply.Result.Get("structuredContent"); value != nil && (!rawjson.IsNull(value) || reply.Text() == "null") {
		return value
	}
	content := reply.Result.Get("content")
	blocks, _ := rawjson.Elements(content)
	for _, raw := range blocks {
		if block, _ := rawjson.Parse(raw); block.Text("type") != "text" {
			return content
		}
	}
	return nil
}
