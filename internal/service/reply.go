package service

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Reply is a result, or else the input that is needed to reach one.
type Reply struct {
	// Result is the MCP result less its resultType. Its structuredContent may
	// be any JSON value: only the MCP doors wrap one that is no object.
	Result rawjson.Object `json:"result,omitzero"`
	// Questions must be answered, under the same keys, in a repeat of the
	// request that also carries State. Either may be empty, but not both.
	Questions map[string]Question `json:"questions,omitempty"`
	State     string              `json:"state,omitempty"`
	// Parked means that the call is still running, and waits for the answer.
	Parked bool `json:"parked,omitempty"`
	// Refusal says why a failed call never reached its tool, for doors that
	// have status codes. MCP clients see only the result.
	Refusal Refusal `json:"refusal,omitempty"`
	// Quotes marks a text result that repeats an API's error or a command's
	// stderr in full. The gateway shortens it, once it is redacted.
	Quotes bool `json:"quotes,omitempty"`
	// Output is what a command that failed wrote to stdout, for the result of a
	// job or a fan-out. Its text has it too.
	Output json.RawMessage `json:"output,omitempty"`
	// Limit is as in [Error], for a tool error.
	Limit string `json:"-"`
	// RetryAfter is when a call that was [RateLimited] would pass.
	RetryAfter time.Duration `json:"-"`
	// Task is the MCP task that comes in place of a result, if the request
	// takes one. It stays within the gateway.
	Task rawjson.Object `json:"-"`
	// Hold means that the call has not run, as it needs approval. No door sees one.
	Hold *Hold `json:"-"`
}

// A Refusal is the reason that a call was not run.
type Refusal string

// The reasons for a refusal.
const (
	BadArguments Refusal = "bad_arguments"
	Forbidden    Refusal = "forbidden"
	RateLimited  Refusal = "rate_limited"
)

// NeedsInput reports whether the reply is MCP's input_required.
func (r *Reply) NeedsInput() bool { return len(r.Questions) > 0 || r.State != "" }

// Failed reports whether the reply is a tool error.
func (r *Reply) Failed() bool { return r.Result.True("isError") }

// Text joins the text blocks of a tool's result with newlines.
func (r *Reply) Text() string {
	blocks, _ := rawjson.Elements(r.Result.Get("content"))
	var texts []string
	for _, raw := range blocks {
		if block, _ := rawjson.Parse(raw); block.Text("type") == "text" {
			texts = append(texts, block.Text("text"))
		}
	}
	return strings.Join(texts, "\n")
}

// Value is a tool's structured content if it has any, else its text.
func (r *Reply) Value() json.RawMessage {
	if value := r.Result.Get("structuredContent"); value != nil {
		return value
	}
	return rawjson.Quote(r.Text())
}

// Shortened returns a reply that Quotes with only the start and the end of a
// long text. It returns any other as it is.
func (r *Reply) Shortened() *Reply {
	const part = 8 << 10
	if r == nil || !r.Quotes {
		return r
	}
	text := r.Text()
	if len(text) <= 2*part {
		return r
	}
	text = fmt.Sprintf("%s\n… %d bytes left out …\n%s", text[:part], len(text)-2*part, text[len(text)-part:])
	short := *r
	short.Result = r.Result.With("content", Text(strings.ToValidUTF8(text, "")).Result.Get("content"))
	return &short
}

// Text makes a tool result of one text block.
func Text(text string) *Reply {
	content := append(make([]byte, 0, len(text)+len(text)/8+32), `[{"type":"text","text":`...)
	content = append(rawjson.AppendQuote(content, text), "}]"...)
	return &Reply{Result: append(make(rawjson.Object, 0, 2), rawjson.Member{Name: "content", Value: content})}
}

// Structured makes a tool result from valid JSON, repeated as text for the
// hosts that read nothing else.
func Structured(value json.RawMessage) *Reply {
	reply := Text(string(value))
	reply.Result = append(reply.Result, rawjson.Member{Name: "structuredContent", Value: value})
	return reply
}

// Failure makes a tool error, which a model sees and can act on.
func Failure(format string, args ...any) *Reply {
	reply := Text(fmt.Sprintf(format, args...))
	reply.Result = append(reply.Result, rawjson.Member{Name: "isError", Value: json.RawMessage("true")})
	return reply
}

// Refuse makes the tool error for a call that was not run.
func Refuse(why Refusal, format string, args ...any) *Reply {
	reply := Failure(format, args...)
	reply.Refusal = why
	return reply
}

// Reject is [Refuse] for any method. Only a tool's result can be an error, so
// the others get a protocol error.
func Reject(req *Request, why Refusal, message string) (*Reply, error) {
	if req.Method != CallTool {
		return nil, &Error{Code: CodeRefused, Message: message}
	}
	return Refuse(why, "%s", message), nil
}

// Throttle is [Reject] for a call that is over a rate limit, and would pass after a wait.
func Throttle(req *Request, wait time.Duration, limit string) (*Reply, error) {
	wait = wait.Truncate(time.Second) + time.Second
	reply, err := Reject(req, RateLimited, fmt.Sprintf("%s Try again in %v.", limit, wait))
	if reply != nil {
		reply.RetryAfter = wait
	}
	return reply, err
}
