package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/script"
	"github.com/toolfab/toolfab/internal/service"
)

const scriptDescription = `Run JavaScript that calls this server's tools, to page, filter or join in one step. Only what you return and console.log come back: results of calls are not shown.

The code is the body of an async function. It has:
- await call_tool(name, args): the tool's structured content (with no {result} wrapper around a list or a single value), else its text. Use Promise.all for parallel calls.
- await search_tools(query, {format: "typescript"}): {tools: [...]}, with compact signatures.
- input: the value that you passed.
- console.log (up to 8 KiB), setTimeout, atob and btoa.
There is no TypeScript, import, fetch, URL, Buffer, file or environment, and nothing lasts between scripts. Integers beyond 2^53 are BigInts.

Example:
const pages = await Promise.all([1, 2].map(page => call_tool("list_orders", {page})));
return pages.flat().filter(o => o.total > input.min).map(o => o.id);

End with return and a small JSON value. Await every call: a forgotten await is an error.

A call that fails or is refused throws an error that you can catch. If the script fails, you get the line and the calls that already ran. They are not undone, so leave them out of your next script.

Each call meets the same rules as a direct one. If one needs approval, the script waits. A script that waits or runs long may come back as a task: do not send it again. Memory, CPU, time, calls and output are limited.`

const scriptInput = `{"type":"object","properties":{` +
	`"code":{"type":"string","description":"The body of an async JavaScript function."},` +
	`"input":{"description":"Any JSON value, which the code sees as input."}` +
	`},"required":["code"],"additionalProperties":false}`

// A ScriptConfig is what run_script needs of the rest of the process. Any part may be nil.
type ScriptConfig struct {
	Memory *limit.Memory
	// Run runs a round so that it may become a task, at once if hurry is closed.
	Run func(ctx context.Context, req *service.Request, hurry <-chan struct{}, handle service.Handler) (*service.Reply, error)
	// CanSignIn reports whether someone who signed in earlier still could.
	CanSignIn func(context.Context, service.Caller) (bool, error)
}

// runsScripts reports whether a scope has run_script, given the gateway's settings.
func runsScripts(scope publish.Scope, settings *inventory.Gateway) bool {
	if name, ok := scope.Toolset(); ok && settings.Toolsets[name].Scripts != nil {
		return *settings.Toolsets[name].Scripts
	}
	return settings.Scripts && scope.Merges()
}

// CheckScripts refuses settings that ask for scripts where none can run.
func CheckScripts(settings *inventory.Gateway) error {
	wanted := settings.Scripts
	for name := range settings.Toolsets {
		wanted = wanted || runsScripts(publish.ToolsetScope(name), settings)
	}
	if !wanted {
		return nil
	}
	if err := script.Available(); err != nil {
		return fmt.Errorf("scripts cannot run, as %w: remove the key scripts", err)
	}
	return nil
}

// scripts is the tool run_script, and the scripts that are running.
type scripts struct {
	*Service
	entry *publish.Entry
	// reachable are the gateway's own tools that a script may call.
	reachable map[string]*publish.Entry
	places    func() *limit.Share
	// lot has the scripts whose calls have asked a question.
	lot service.Lot

	life context.Context
	end  context.CancelFunc
	// running is read-locked by each script.
	running sync.RWMutex
}

func newScripts(s *Service) *scripts {
	// It has no hints, since it is as harmful as the tools that it calls.
	tool := service.NewTool(service.Definition{
		Name: service.RunScript, Description: scriptDescription, InputSchema: json.RawMessage(scriptInput), Hints: service.Hints{Title: "Run a script"},
	})
	tool.Own = true
	r := &scripts{Service: s, entry: publish.Own(s, tool), reachable: map[string]*publish.Entry{searchName: publish.Own(s, searchDefinition(nil))}}
	if s.ReadResult != nil {
		r.reachable[s.ReadResult.Name] = publish.Own(s, s.ReadResult.Tool)
	}
	r.places = sync.OnceValue(func() *limit.Share { // a service that is only listed has no inventory
		// A container counts the engines' memory with the gateway's, so they get half of it at most.
		limits := s.Inventory().Limits.Scripts
		each := int64(limits.Memory)
		return limit.NewShare(max(s.Scripts.Memory.Part(2, each*int64(limits.AtOnce))/each, 1))
	})
	r.life, r.end = context.WithCancel(context.Background())
	return r
}

// close ends the scripts, and waits for their calls to be audited.
func (s *scripts) close() {
	s.end()
	_ = s.lot.Close() // never fails
	s.running.Lock()
	s.running.Unlock() //nolint:staticcheck // it only waits
}

// handle takes a round from the chain.
func (s *scripts) handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	run := newScriptRun(s, req)
	round := func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		return s.lot.Handle(ctx, req, run.run)
	}
	if s.Scripts.Run == nil {
		return round(ctx, req)
	}
	return s.Scripts.Run(ctx, req, run.held, round)
}

// resume takes a round from the broker. That may bring answers to a script that
// runs here, but starts none: a job that lost its gateway must not run it again.
func (s *scripts) resume(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.State == "" {
		return nil, service.Errorf(service.CodeOutcomeUnknown, "a script starts only from an MCP call, and is not run again once its gateway has stopped: the audit log has the calls that it made")
	}
	return s.lot.Handle(ctx, req, nil)
}

// answer gives a script's value and its log, and nothing else that it saw.
func answer(result script.Result) *service.Reply {
	text, isText := rawjson.Unquote(result.Value)
	switch {
	case result.Value == nil: // an agent would send it again, and repeat its calls
		text, result.Value = "The script returned nothing. To get a value, end it with return.\n\n"+listCalls(result.Calls), json.RawMessage("null")
	case !isText:
		text = string(result.Value)
	}
	reply, structured := service.Text(text), rawjson.Object{{Name: "result", Value: result.Value}}
	if result.Log != "" {
		blocks, _ := rawjson.Elements(reply.Result.Get("content"))
		log := rawjson.Object{{Name: "type", Value: rawjson.Quote("text")}, {Name: "text", Value: rawjson.Quote("console.log:\n" + result.Log)}}
		reply.Result = reply.Result.With("content", rawjson.Array(append(blocks, log.JSON())...))
		structured = structured.With("log", rawjson.Quote(result.Log))
	}
	reply.Result = reply.Result.With("structuredContent", structured.JSON())
	return reply
}

// failure says where a script stopped, and what it had done.
func failure(result script.Result, err error) *service.Reply {
	text := fmt.Sprintf("The script failed: %v\n\n%s", err, listCalls(result.Calls))
	if result.Log != "" {
		text += "\n\nconsole.log:\n" + result.Log
	}
	reply := service.Failure("%s", text)
	if own, ok := errors.AsType[*script.Error](err); ok {
		reply.Limit = own.Limit
	}
	return reply
}

// maxListed bounds the numbers that one line of listCalls gives, and maxLines its lines.
const maxListed, maxLines = 20, 100

// listCalls has a line for each tool, line and status, with the calls' numbers.
func listCalls(calls []*script.Call) string {
	if len(calls) == 0 {
		return "It made no calls."
	}
	var order []script.Call
	spans := map[script.Call][][2]int{}
	for i, call := range calls {
		switch known := spans[*call]; {
		case known == nil:
			order, spans[*call] = append(order, *call), [][2]int{{i + 1, i + 1}}
		case known[len(known)-1][1] == i:
			known[len(known)-1][1]++
		default:
			spans[*call] = append(known, [2]int{i + 1, i + 1})
		}
	}
	lines := []string{"Its calls, numbered in order. Those that ran are not undone, so leave them out of the next script:"}
	for i, call := range order {
		if i == maxLines {
			lines = append(lines, fmt.Sprintf("The list is cut here. The script made %d calls in all.", len(calls)))
			break
		}
		lines = append(lines, fmt.Sprintf("%s. %s (line %d) %s", numbers(spans[call]), call.Name, call.Line, call.Status))
	}
	return strings.Join(lines, "\n")
}

func numbers(spans [][2]int) string {
	var parts []string
	for i, span := range spans {
		switch {
		case i >= maxListed && i < len(spans)-1:
			parts = append(parts[:maxListed], "…")
		case span[0] == span[1]:
			parts = append(parts, strconv.Itoa(span[0]))
		default:
			parts = append(parts, fmt.Sprintf("%d-%d", span[0], span[1]))
		}
	}
	return strings.Join(parts, ", ")
}
