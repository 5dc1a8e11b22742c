// Package mcpdoor serves published services as an MCP server, in both protocol
// eras, over Streamable HTTP and stdio.
package mcpdoor

import (
	"cmp"
	"container/list"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// A Door is safe for concurrent use.
type Door struct {
	publisher *publish.Publisher
	limits    limit.Door
	tasks     Tasks // nil if it has none
	// serverMeta is the _meta of a stateless result that has none of its own.
	identity, serverMeta json.RawMessage

	sessions sessionTable
	peers    Peers // nil if it has none
	// Outlived, which may be nil, reports whether a user was disabled after a
	// session started. Its id would else restore it. Set it before the first request.
	Outlived func(user string, started time.Time) bool

	// draining ends the streams that would otherwise never end.
	draining context.Context
	drain    context.CancelFunc
}

// New makes a door. Close must follow.
func New(publisher *publish.Publisher, limits limit.Door) *Door {
	d := &Door{publisher: publisher, limits: limits}
	d.UseIdentity(mcp.Implementation())
	d.sessions = sessionTable{
		max: limits.Sessions, idle: limits.SessionIdle, used: d.renew,
		byKey: map[string]*lease{}, busy: map[string]int{}, resting: map[string]*list.List{},
	}
	d.draining, d.drain = context.WithCancel(context.Background())
	return d
}

// UseIdentity sets the name and version that clients are told. It must come before the first request.
func (d *Door) UseIdentity(implementation json.RawMessage) {
	d.identity, d.serverMeta = implementation, rawjson.Object{{Name: mcp.MetaServerInfo, Value: implementation}}.JSON()
}

// Drain ends subscriptions and lets calls finish.
func (d *Door) Drain() { d.drain() }

// Close ends the sessions and their calls.
func (d *Door) Close() {
	d.drain()
	d.sessions.close()
}

// EndSessions ends a user's HTTP sessions and their calls, without waiting for them.
func (d *Door) EndSessions(user string) { d.sessions.removeAll(user) }

// An exchange is one request from a client, and the way back to it.
type exchange struct {
	*mcp.Message
	scope  publish.Scope
	caller service.Caller
	// session is nil in the stateless era.
	session *session
	// header is nil over stdio.
	header http.Header
	// send delivers a message about the request, unless the client is gone.
	send func(*mcp.Message) bool
	// gone is closed when the client can no longer be reached about it.
	gone <-chan struct{}
	// connection is the context of a session-era request over HTTP, or nil.
	connection context.Context

	// open counts the request until its response has been written.
	open publish.Open

	meta         rawjson.Object
	capabilities json.RawMessage
	logLevel     string
}

func (x *exchange) stateless() bool { return x.session == nil }

// answer is the response to a request. Once that has been sent, leave must follow.
func (d *Door) answer(ctx context.Context, x *exchange) mcp.Message {
	if !x.stateless() {
		x.caller = x.session.as(x.caller)
	}
	var err error
	if x.open, err = d.publisher.Enter(x.caller); err != nil {
		return mcp.Respond(x.ID, nil, err)
	}
	if x.stateless() {
		return d.answerStateless(ctx, x)
	}
	result, err := d.dispatchSession(ctx, x)
	return mcp.Respond(x.ID, result, err)
}

func (x *exchange) leave() { x.open.Leave() }

// dispatch answers the methods that both eras have.
func (d *Door) dispatch(ctx context.Context, x *exchange) (rawjson.Object, error) {
	switch x.Method {
	case string(service.CallTool):
		return d.call(ctx, x, publish.Tools, "name")
	case string(service.GetPrompt):
		return d.call(ctx, x, publish.Prompts, "name")
	case string(service.ReadResource):
		return d.call(ctx, x, publish.Resources, "uri")
	case string(service.Complete):
		return d.complete(ctx, x)
	case mcp.ListTools:
		return d.list(x, publish.Tools)
	case mcp.ListPrompts:
		return d.list(x, publish.Prompts)
	case mcp.ListResources:
		return d.list(x, publish.Resources)
	case mcp.ListTemplates:
		return d.list(x, publish.Templates)
	case mcp.ListHops:
		return rawjson.Object{{Name: "hops", Value: rawjson.Marshal(d.publisher.Hops(x.scope, x.caller))}}, nil
	}
	return nil, service.Errorf(service.CodeMethodNotFound, "method %.100q is not supported", x.Method)
}

func (d *Door) list(x *exchange, kind publish.Kind) (rawjson.Object, error) {
	if globs := x.meta.Get(mcp.MetaNames); globs != nil && x.scope != RelayScope {
		return d.listMatching(x, kind, globs)
	}
	page, err := d.publisher.View(x.scope, x.caller).Page(kind, x.stateless(), x.Body.Text("cursor"))
	if err != nil || !x.stateless() {
		return page, err
	}
	return x.cacheable(page), nil
}

// listMatching answers a list request that has [mcp.MetaNames].
func (d *Door) listMatching(x *exchange, kind publish.Kind, asked json.RawMessage) (rawjson.Object, error) {
	const longest = 4096
	var globs []string
	if len(asked) > longest || json.Unmarshal(asked, &globs) != nil {
		return nil, service.Errorf(service.CodeInvalidParams, "%s must be a list of globs, of at most %d bytes in all", mcp.MetaNames, longest)
	}
	result := d.publisher.View(x.scope, x.caller).Matching(kind, x.stateless(), globs)
	return result.With("_meta", rawjson.Object{{Name: mcp.MetaNames, Value: asked}}.JSON()), nil
}

// describe is what initialize and server/discover have in common. Services
// come and go, so every capability is declared.
func (d *Door) describe(x *exchange) rawjson.Object {
	capabilities := `"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}`
	if d.tasks != nil && x.Method == mcp.Discover {
		capabilities += "," + mcp.TasksCapability
	}
	result := rawjson.Object{{Name: "capabilities", Value: json.RawMessage("{" + capabilities + "}")}}
	if text := d.publisher.View(x.scope, x.caller).Instructions(); text != "" {
		result = result.With("instructions", rawjson.Quote(text))
	}
	return result
}

// parse reads a client's message, refusing what a guard and a tool might read differently.
func (d *Door) parse(data []byte, caller service.Caller) (mcp.Message, *service.Error) {
	m, malformed := mcp.Parse(data)
	err := rawjson.Check(data, d.limits.Depth)
	_, deep := errors.AsType[*rawjson.DepthError](err)
	if deep {
		d.publisher.Hit("limits.depth", caller)
	}
	if deep || (err != nil && malformed == nil) {
		return m, service.Errorf(service.CodeInvalidRequest, "invalid message: %v", err)
	}
	return m, malformed
}

func (d *Door) tooLarge() *service.Error {
	return service.Exceeded("limits.request", service.CodeInvalidRequest, "the request is larger than %d bytes (limits.request)", d.limits.Request)
}

// Tasks answers the methods of the Tasks extension, for a task's owner only.
type Tasks interface {
	// Within fails as for an unknown task, unless reaches accepts the task's tool,
	// or the task is a script that runs in the scope.
	Within(ctx context.Context, c service.Caller, id string, scope publish.Scope, reaches func(svc, tool string) bool) error
	Get(ctx context.Context, c service.Caller, id string) (rawjson.Object, error)
	Update(ctx context.Context, c service.Caller, id string, answers rawjson.Object) error
	Cancel(ctx context.Context, c service.Caller, id string) error
}

// UseTasks has the door offer the extension, unless tasks is nil. It must come
// before the first request.
func (d *Door) UseTasks(tasks Tasks) { d.tasks = tasks }

// takesTasks is false in the session era, which the extension is not defined for.
func (x *exchange) takesTasks() bool { return x.stateless() && mcp.HasTasks(x.capabilities) }

func (d *Door) task(ctx context.Context, x *exchange) (rawjson.Object, error) {
	id, answers := x.Body.Text("taskId"), x.Body.Get("inputResponses")
	switch {
	case d.tasks == nil:
		return d.dispatch(ctx, x)
	case !x.takesTasks():
		return nil, mcp.NeedsTasks(x.Method)
	case id == "":
		return nil, service.Errorf(service.CodeInvalidParams, "%s needs a taskId", x.Method)
	}
	if _, narrow := x.scope.Toolset(); narrow {
		if err := d.tasks.Within(ctx, x.caller, id, x.scope, func(svc, tool string) bool { return d.publisher.Reaches(x.scope, svc, tool) }); err != nil {
			return nil, err
		}
	}
	switch {
	case x.Method == mcp.GetTask:
		task, err := d.tasks.Get(ctx, x.caller, id)
		task = d.withLinks(ctx, x, id, task)
		return task, cmp.Or(err, x.open.Memory.Cover(task.Size()))
	case x.Method == mcp.CancelTask:
		return nil, d.tasks.Cancel(ctx, x.caller, id)
	case !rawjson.IsObject(answers):
		return nil, service.Errorf(service.CodeInvalidParams, "inputResponses must be an object")
	default:
		return nil, d.tasks.Update(ctx, x.caller, id, x.Body.Object("inputResponses"))
	}
}

// withLinks makes the links in a task's result readable where it is collected.
func (d *Door) withLinks(ctx context.Context, x *exchange, id string, task rawjson.Object) rawjson.Object {
	result := task.Object("result")
	linked := d.publisher.TaskLinks(ctx, x.scope, x.caller, result, func() (svc, tool string) {
		_ = d.tasks.Within(ctx, x.caller, id, x.scope, func(s, t string) bool { // if it has just expired, its links stay as they are
			svc, tool = s, t
			return true
		})
		return svc, tool
	})
	if linked.Equal(result) {
		return task
	}
	return task.With("result", linked.JSON())
}

// Relay makes a door to one service, under its own names and with no guards,
// for a user who reaches their own server through it. Its scope is [RelayScope].
func Relay(s service.Service) (d *Door, closeDoor func()) {
	services := &service.Set{}
	services.Put(string(RelayScope), s)
	publisher := publish.New(publish.Config{Services: services, Verbatim: true})
	d = New(publisher, limit.DefaultDoor())
	return d, func() {
		d.Close()
		publisher.Close()
		services.Put(string(RelayScope), nil)
	}
}

// RelayScope is the scope of a door made by [Relay].
const RelayScope publish.Scope = "server"

// clientName is the name that a client gives itself, cut to a length fit for a log.
func clientName(info rawjson.Object) string {
	const longest = 64
	name := info.Text("name")
	return strings.ToValidUTF8(name[:min(len(name), longest)], "")
}

// usingClient takes a client's word only where no identity provider has spoken.
func usingClient(c service.Caller, name string) service.Caller {
	if c.Claims == nil && c.Client == "" {
		c.Client = name
	}
	return c
}
