package rest

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// wholeType, in Accept, asks for the whole MCP result instead of its value.
const wholeType = "application/vnd.toolfab.result+json"

func badArguments(format string, args ...any) *httpjson.Failure {
	return httpjson.Fail(http.StatusBadRequest, string(service.BadArguments), format, args...)
}

func wrongMethod(allow, advice string) *httpjson.Failure {
	return &httpjson.Failure{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Description: advice, Allow: allow}
}

func failureOf(err error) *httpjson.Failure {
	if errors.Is(err, service.ErrCannotAsk) {
		return httpjson.Fail(http.StatusUnprocessableEntity, "needs_client", "the task asked for something that only an MCP client can give: call it at /mcp")
	}
	rpc := service.AsError(err)
	f := &httpjson.Failure{Status: http.StatusBadGateway, Code: "service_error", Description: rpc.Message}
	switch rpc.Code {
	case service.CodeInvalidParams:
		f.Status, f.Code = http.StatusBadRequest, string(service.BadArguments)
	case service.CodeRefused:
		f.Status, f.Code = http.StatusForbidden, string(service.Forbidden)
	case service.CodeMissingCapability:
		f.Status, f.Code = http.StatusUnprocessableEntity, "needs_client"
	case service.CodeOutcomeUnknown:
		f.Code = "outcome_unknown"
	case service.CodeUnavailable:
		f.Status, f.Code = http.StatusServiceUnavailable, "unavailable"
	case service.CodeTimeout:
		f.Status, f.Code = http.StatusGatewayTimeout, "timeout"
	}
	return f
}

func writeReply(w http.ResponseWriter, r *http.Request, reply *service.Reply) {
	whole := strings.Contains(r.Header.Get("Accept"), wholeType)
	switch {
	case reply.Failed():
		f := httpjson.Fail(refusalStatus(reply.Refusal), cmp.Or(string(reply.Refusal), "tool_error"), "%s", reply.Text())
		if f.Result = richValue(reply); whole {
			f.Result = reply.Result.JSON()
		}
		if reply.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(reply.RetryAfter.Seconds())))
		}
		f.Write(w)
	case whole:
		httpjson.WriteAs(w, wholeType, reply.Result.JSON())
	default:
		value := richValue(reply)
		if value == nil {
			value = rawjson.Quote(reply.Text())
		}
		httpjson.Write(w, value)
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
