package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/script"
	"github.com/toolfab/toolfab/internal/service"
)

// signInEvery is how long a script's calls may rely on one check of its caller's sign-in.
const signInEvery = 5 * time.Second

// alone is the weight of a call that runs with no other of its script.
const alone = math.MaxInt32

var (
	errStopping  = errors.New("the gateway is stopping, and will not run it again")
	errSignedOut = errors.New("its caller no longer has a token with the same groups, or is disabled")
)

// A scriptRun is one script, as a door through which its calls enter the chain.
type scriptRun struct {
	*scripts
	door service.Door
	// held is closed when the first of its calls waits for approval.
	held  chan struct{}
	turns *semaphore.Weighted

	// These are set when it starts.
	req   *service.Request
	ask   service.Ask
	stop  context.CancelCauseFunc
	clock *pausingTimer

	mu       sync.Mutex
	reports  int
	signedIn time.Time
}

func newScriptRun(s *scripts, req *service.Request) *scriptRun {
	r := &scriptRun{scripts: s, held: make(chan struct{}), turns: semaphore.NewWeighted(alone), signedIn: time.Now()}
	hurry := sync.OnceFunc(func() { close(r.held) })
	// A task waits for an approval as long as that stands, and withdraws it if it ends first.
	r.door = service.Door{Scope: req.Door.Scope, Attended: req.Door.Attended || req.Call.Handover != nil}
	r.door.Script = &service.Script{ID: req.Call.ID, Held: func() func() {
		hurry()
		return r.clock.pause()
	}}
	return r
}

// run is a [service.Blocking].
func (r *scriptRun) run(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
	r.running.RLock()
	defer r.running.RUnlock()
	if r.life.Err() != nil {
		return service.Failure("The script has not run: the gateway is stopping."), nil
	}
	if !r.places().Take(req.Caller.Owner(), 1) {
		refusal := service.Refuse(service.RateLimited, "The script has not run: the gateway runs at most %d at once (limits.scripts.at_once, or fewer as limits.memory allows), and has no place left for you. Try again when one has ended.", r.places().Size())
		refusal.Limit = "limits.scripts.at_once"
		return refusal, nil
	}
	defer r.places().Give(req.Caller.Owner(), 1)

	inv := r.Inventory()
	limits := inv.Limits.Scripts
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(r.life, func() { stop(errStopping) })()
	late := func(format string, after time.Duration) func() {
		return func() { stop(&script.Error{Message: fmt.Sprintf(format, after), Limit: "limits.scripts.time"}) }
	}
	defer time.AfterFunc(inv.ScriptLifetime(), late("the script ran and waited for more than %v (limits.scripts.time and gateway.approval.expire together)", inv.ScriptLifetime())).Stop()
	r.req, r.ask, r.stop = req, ask, stop
	r.clock = newPausingTimer(limits.Time, late("the script ran for more than %v (limits.scripts.time): do less in one script", limits.Time))
	defer r.clock.pause()

	args, _ := rawjson.Parse(req.Args) // checked against the schema
	result, err := script.Run(running, script.Script{Code: args.Text("code"), Input: args.Get("input"), Call: r.callTool, Limits: script.Limits{
		Memory: int(limits.Memory), Output: int(limits.Output), CPU: limits.CPU, Calls: limits.Calls, Request: int(inv.Limits.Request), Depth: inv.Limits.Depth,
	}})
	switch {
	case err == nil:
		return answer(result), nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	}
	return failure(result, err), nil
}

// callTool makes one of the script's calls. If its other calls leave it no place
// under limits.calls, it waits for them.
func (r *scriptRun) callTool(ctx context.Context, name string, args json.RawMessage) script.Answer {
	route, err := r.route(ctx, name)
	if err == nil {
		err = r.checkSignIn(ctx)
	}
	if err != nil {
		return script.Answer{Status: script.NotRun, Error: err.Error()}
	}
	answer, busy := r.try(ctx, route, args, 1)
	if busy {
		answer, _ = r.try(ctx, route, args, alone)
	}
	return answer
}

func (r *scriptRun) route(ctx context.Context, name string) (publish.Route, error) {
	if own := r.reachable[name]; own != nil {
		return r.Gateway.OwnRoute(r.req, own), nil
	}
	if name == service.RunScript || name == callName {
		return publish.Route{}, errors.New("a script cannot call it: give call_tool the name of the tool itself")
	}
	return r.Gateway.Onward(ctx, r.req, name)
}

// checkSignIn ends a script that has outlasted its caller's tokens.
func (r *scriptRun) checkSignIn(ctx context.Context) error {
	r.mu.Lock()
	fresh := time.Since(r.signedIn) < signInEvery
	r.mu.Unlock()
	if fresh || r.req.Caller.User == "" || r.Scripts.CanSignIn == nil {
		return nil
	}
	switch can, err := r.Scripts.CanSignIn(ctx, r.req.Caller); {
	case err != nil:
		return fmt.Errorf("the call has not run: your tokens cannot be checked: %w", err)
	case !can:
		r.stop(errSignedOut)
		return errSignedOut
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.signedIn = time.Now()
	return nil
}

// try passes a call to the chain as any door does, with its own place and its own claim on memory.
func (r *scriptRun) try(ctx context.Context, route publish.Route, args json.RawMessage, weight int64) (answer script.Answer, busy bool) {
	if r.turns.Acquire(ctx, weight) != nil {
		return script.Answer{Status: script.NotRun, Error: "the script has ended"}, false
	}
	endTurn := func() { r.turns.Release(weight) }
	open, err := r.Gateway.Enter(r.req.Caller)
	if err != nil {
		endTurn()
		return script.Answer{Status: script.NotRun, Error: err.Error()}, true
	}
	release := func() {
		open.Leave()
		endTurn()
	}
	reply, err := r.converse(ctx, route, args, open.Memory)
	if answer = answerOf(ctx, reply, err); answer.Status == script.Succeeded {
		answer.Release = release
	} else {
		release()
	}
	return answer, errors.Is(err, publish.ErrBusy)
}

// converse puts the call's questions to the script's caller.
func (r *scriptRun) converse(ctx context.Context, route publish.Route, args json.RawMessage, memory *limit.Claim) (reply *service.Reply, err error) {
	defer func() {
		if cause := recover(); cause != nil { // no server's own recovery is above this goroutine
			reply, err = nil, r.Gateway.Crashed(cause)
		}
	}()
	if !memory.CoverRequest(len(args)) {
		return nil, service.Errorf(service.CodeUnavailable, "there is no room in memory for its arguments (limits.memory): send less, or try again later")
	}
	return service.Converse(ctx, route.Handle, &service.Request{
		Method: service.CallTool, Args: args, Caller: r.req.Caller, Capabilities: r.req.Capabilities, Meta: r.req.Meta,
		Door: r.door, Memory: memory, Sink: r.report,
	}, func(ctx context.Context, q service.Question) (json.RawMessage, error) {
		defer r.clock.pause()()
		return r.ask(ctx, q)
	})
}

// report passes on the progress of the calls under one count, since that must grow.
func (r *scriptRun) report(n service.Notice) {
	if n.Method == service.Progress {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.reports++
		r.req.Notify(service.NewProgress(float64(r.reports), 0, n.Params.Text("message")))
	}
}

func answerOf(ctx context.Context, reply *service.Reply, err error) script.Answer {
	switch {
	case err == nil && reply.Refusal != "":
		return script.Answer{Status: script.NotRun, Error: reply.Text()}
	case err == nil && !reply.Failed():
		return script.Answer{Status: script.Succeeded, Value: reply.Value()}
	case err == nil && ctx.Err() == nil:
		return script.Answer{Status: script.Failed, Error: reply.Text()}
	case err == nil:
		return script.Answer{Status: script.Unknown, Error: reply.Text()}
	}
	failure := service.AsError(err)
	switch {
	case failure.Code == service.CodeUnavailable || errors.Is(err, service.ErrHidden):
		return script.Answer{Status: script.NotRun, Error: failure.Message}
	case failure.Code == service.CodeOutcomeUnknown || failure.Code == service.CodeTimeout || ctx.Err() != nil:
		return script.Answer{Status: script.Unknown, Error: failure.Message}
	}
	return script.Answer{Status: script.Failed, Error: failure.Message}
}

// A pausingTimer counts only the time in which nothing has paused it.
type pausingTimer struct {
	mu     sync.Mutex
	timer  *time.Timer
	left   time.Duration
	since  time.Time
	pauses int
}

func newPausingTimer(after time.Duration, fire func()) *pausingTimer {
	return &pausingTimer{timer: time.AfterFunc(after, fire), left: after, since: time.Now()}
}

func (t *pausingTimer) pause() (resume func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pauses++; t.pauses == 1 {
		t.timer.Stop()
		t.left -= time.Since(t.since)
	}
	return sync.OnceFunc(func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.pauses--; t.pauses == 0 {
			t.since = time.Now()
			t.timer.Reset(t.left)
		}
	})
}
