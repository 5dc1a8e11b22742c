package service

import (
	"context"
	"encoding/json"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Method is the kind of a request.
type Method string

// The methods that a service answers. Lists come from its [Catalog] instead.
const (
	CallTool     Method = "tools/call"
	GetPrompt    Method = "prompts/get"
	ReadResource Method = "resources/read"
	// Complete carries the whole of MCP's params in Args. Name is the prompt
	// or the URI template that they refer to.
	Complete Method = "completion/complete"
	// Subscribe has no deadline and lasts until its context ends. It sends
	// [Subscribed] once, then [ResourceUpdated] at each change.
	Subscribe Method = "resources/subscribe"
)

// A Request is one round of one call. It crosses the broker as JSON, less Door,
// Call, Memory and Sink.
type Request struct {
	Method  Method `json:"method"`
	Service string `json:"service"`
	// Name is the tool, prompt or resource URI, as the service knows it.
	Name string `json:"name"`
	// Args is a JSON object, or nil for none.
	Args   json.RawMessage `json:"args,omitempty"`
	Caller Caller          `json:"caller,omitzero"`
	// Hosts, if set, are exactly those that a tool of a [Devices] service acts on,
	// whatever its filters select. One that the worker lacks fails. Only Toolfab
	// sets it: no door takes it from a caller.
	Hosts []string `json:"hosts,omitempty"`
	// Capabilities are the caller's MCP client capabilities.
	Capabilities json.RawMessage `json:"capabilities,omitempty"`
	// Meta is _meta less the protocol's own keys. A caller that wants
	// progress has a progressToken in it.
	Meta rawjson.Object `json:"meta,omitempty"`
	// LogLevel is the least severe level of [Log] that the caller wants, or
	// empty for no logs.
	LogLevel string `json:"log_level,omitempty"`
	// Answers and State respond to an earlier [Reply] that had Questions.
	Answers rawjson.Object `json:"answers,omitempty"`
	State   string         `json:"state,omitempty"`
	Door    Door           `json:"-"`
	// Loan is the caller's own credentials, for a service that has an [Account].
	// It is left out of the JSON so that no job stores it.
	Loan *Loan `json:"-"`
	// Call is the gateway's record. It is nil in a job, and on another worker.
	Call *Call `json:"-"`
	// Memory counts the result against limits.memory, until the door or the
	// worker has sent it. It may be nil.
	Memory *limit.Claim `json:"-"`
	// Sink takes notices until the handler returns, from any goroutine. It
	// may be nil: send through Notify.
	Sink func(Notice) `json:"-"`
}

// A Door describes how a request came into the gateway.
type Door struct {
	// Scope names the service or the toolset that it came for, or is "" for the merged list.
	Scope string
	// MCP is false for REST. Stateless tells the two eras of MCP apart.
	MCP, Stateless bool
	// TakesTask lets the gateway answer with [Reply.Task].
	TakesTask bool
	// Attended means that a person waits: a held call is withdrawn when they leave, and not before.
	Attended bool
	// Agent is the first word of a REST call's User-Agent. Only the audit log reads it.
	Agent string
	// Script is set if a script makes the request.
	Script *Script
}

// A Script is a running call of run_script, as the calls that it makes see it.
type Script struct {
	// ID is that of its own call.
	ID string
	// Held tells it that a call waits for approval, until resume. That may be called twice.
	Held func() (resume func())
}

// A Caller is who a request is for. With no sign-in, User is empty.
type Caller struct {
	User   string   `json:"user,omitempty"`
	Groups []string `json:"groups,omitempty"`
	// Claims are those of the caller's OIDC token, as a JSON object. They stay
	// in the gateway.
	Claims json.RawMessage `json:"-"`
	// Client is the program that the caller uses.
	Client string `json:"client,omitempty"`
	// ByToken means that a token of the gateway's own named the caller.
	ByToken bool `json:"by_token,omitempty"`
	// Session tells apart the connections of callers who did not sign in. It
	// is empty where the protocol has no sessions.
	Session string `json:"session,omitempty"`
	// Operator marks a job or the shell, which hold the broker's credential
	// and so see every tool. No door of the gateway sets it.
	Operator bool `json:"operator,omitempty"`
}

// Owner is whose share of a limit the caller uses. With no sign-in, each session
// has its own, and all stateless requests have one together.
func (c Caller) Owner() string {
	if c.User == "" && c.Session != "" {
		return "session " + c.Session
	}
	return c.User
}

// Notify sends a notice to the caller, if it listens.
func (r *Request) Notify(n Notice) {
	if r.Sink != nil {
		r.Sink(n)
	}
}

// Can reports whether the caller declared that it answers a kind of question.
func (r *Request) Can(method string) bool {
	if len(r.Capabilities) <= len("{}") {
		return false
	}
	declared, _ := rawjson.Parse(r.Capabilities)
	return !rawjson.IsNull(declared.Get(Capability(method)))
}

// A Notice is an MCP notification about a request under way.
type Notice struct {
	Method string `json:"method"`
	// Params has no progressToken: the door adds its own client's.
	Params rawjson.Object `json:"params"`
}

// The methods of notices.
const (
	Progress        = "notifications/progress"
	Log             = "notifications/message"
	Subscribed      = "notifications/subscriptions/acknowledged"
	ResourceUpdated = "notifications/resources/updated"
)

// NewProgress makes a progress notice. A total of zero means unknown.
func NewProgress(done, total float64, message string) Notice {
	params := rawjson.Object{{Name: "progress", Value: rawjson.Marshal(done)}}
	if total > 0 {
		params = params.With("total", rawjson.Marshal(total))
	}
	if message != "" {
		params = params.With("message", rawjson.Quote(message))
	}
	return Notice{Method: Progress, Params: params}
}

// AwaitRoom passes on a reply once the request's memory covers it. A source that
// waited for room as it read must call it, since a result is larger than the
// bytes it was made from: JSON is there twice, as text and as a value.
func (r *Request) AwaitRoom(ctx context.Context, reply *Reply) (*Reply, error) {
	if err := r.Memory.Await(ctx, reply.Result.Size()); err != nil {
		return nil, err
	}
	return reply, nil
}
