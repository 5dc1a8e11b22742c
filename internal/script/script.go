// Package script runs JavaScript that calls tools. Each script gets QuickJS in a
// child process, which is a copy of this program and can only ask its parent for calls.
package script

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

const (
	// maxParallel is how many of a script's calls run at once. The others wait in the engine.
	maxParallel = 16
	// maxLog bounds all that a script prints, and the text of its error.
	maxLog = 8 << 10
	// grace is how long the calls under way may go on once their script has
	// ended, so that their outcome is known.
	grace = 3 * time.Second
)

// Limits bound one script. All must be positive.
type Limits struct {
	// Memory is for its JavaScript values, and Output for the JSON that it returns.
	Memory, Output int
	CPU            time.Duration
	Calls          int
	// Request bounds the arguments of a call, and Depth their nesting and the output's.
	Request, Depth int
}

// The limits, as the engine names them.
const (
	limitMemory  = "memory"
	limitCPU     = "cpu"
	limitCalls   = "calls"
	limitOutput  = "output"
	limitRequest = "request"
	limitDepth   = "depth"
)

func (l Limits) exceeded(name string, line int) *Error {
	key, text := "limits.scripts."+name, ""
	switch name {
	case limitCPU:
		text = fmt.Sprintf("the script computed for more than %v (%s): look for a loop that does not end", l.CPU, key)
	case limitCalls:
		text = fmt.Sprintf("the script made more than %d calls (%s): do less in one script", l.Calls, key)
	case limitOutput:
		text = fmt.Sprintf("the script returned more than %d bytes (%s): return only what you need", l.Output, key)
	case limitRequest:
		key = "limits.request"
		text = fmt.Sprintf("the arguments of a call are over %d bytes (%s): send less", l.Request, key)
	case limitDepth:
		key = "limits.depth"
		text = fmt.Sprintf("a value is nested more than %d deep (%s): make it flatter", l.Depth, key)
	default:
		key = "limits.scripts." + limitMemory
		text = fmt.Sprintf("the script needed more than %d bytes of memory (%s): keep less at a time", l.Memory, key)
	}
	return &Error{Line: line, Message: text, Limit: key}
}

// An Error is why a script failed.
type Error struct {
	// Line is zero if it is not known.
	Line    int
	Message string
	// Limit is the inventory key of the limit that it met, if it met one.
	Limit string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.Message
	}
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// A Status is what became of a call.
type Status string

// The statuses of a call.
const (
	Succeeded Status = "ran"
	Failed    Status = "ran and failed"
	NotRun    Status = "did not run"
	Unknown   Status = "may have run"
)

// A Call is the record of one call of a script. It holds no argument and no result.
type Call struct {
	Name   string
	Line   int
	Status Status
}

// An Answer is a call's JSON value if it [Succeeded], and else the text to throw.
type Answer struct {
	Status Status
	Value  json.RawMessage
	Error  string
	// Release, if set, is called once the value is no longer held.
	Release func()
}

// A Script is the body of an async function, and the way to its tools.
type Script struct {
	Code string
	// Input is JSON, or nil.
	Input  json.RawMessage
	Limits Limits
	// Call makes one call, and may run beside others. It must return soon after
	// its context ends.
	Call func(ctx context.Context, name string, args json.RawMessage) Answer
}

// A Result is what a script did, whether or not it failed.
type Result struct {
	// Value is nil if it returned nothing.
	Value json.RawMessage
	Log   string
	// Calls are in the order that they began.
	Calls []*Call
}

// Available says why this program cannot run scripts, if it cannot.
func Available() error {
	if !hasEngine {
		return fmt.Errorf("this build for %s/%s has no JavaScript engine", runtime.GOOS, runtime.GOARCH)
	}
	if info, ok := debug.ReadBuildInfo(); ok && slices.ContainsFunc(info.Settings, func(b debug.BuildSetting) bool {
		return b.Key == "-buildmode" && b.Value != "exe" && b.Value != "pie"
	}) {
		return errors.New("a script runs in a copy of this program, which is built as a library")
	}
	return nil
}

// executable is this program. On Linux it stays so when an upgrade replaces the file.
func executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// A run is the parent's side of one script.
type run struct {
	Script
	Result
	engine *proc.Process

	// places has a token for each call under way.
	places  chan struct{}
	calling sync.WaitGroup
	writing sync.Mutex
	out     *bufio.Writer
}

// Run runs a script to its end, or the context's. Its process and all its calls
// have ended when it returns. A fault of the script's own is an [*Error].
func Run(ctx context.Context, s Script) (Result, error) {
	self, err := executable()
	if err != nil {
		return Result{}, err
	}
	// One thread at a time keeps a script to one processor.
	engine, err := proc.Start(proc.Command{Path: self, Args: []string{engineArgument}, Env: []string{"GOMAXPROCS=1", "TZ=UTC"}})
	if err != nil {
		return Result{}, err
	}
	r := &run{Script: s, engine: engine, places: make(chan struct{}, maxParallel), out: bufio.NewWriter(engine.Stdin)}
	defer context.AfterFunc(ctx, func() { engine.Stop(0) })()
	calls, cancelCalls := context.WithCancel(ctx)
	defer cancelCalls()
	r.calling.Go(func() { r.send(header{Kind: kindStart}, rawjson.Marshal(setup{s.Code, string(s.Input), s.Limits})) })
	if err = r.serve(calls); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	engine.Stop(0)
	defer time.AfterFunc(grace, cancelCalls).Stop()
	r.calling.Wait()
	return r.Result, err
}

// serve reads the engine's messages until the last. It trusts none of them.
func (r *run) serve(ctx context.Context) error {
	in := bufio.NewReader(r.engine.Stdout)
	for greeted := false; !greeted; {
		line, err := in.ReadString('\n')
		if err != nil {
			return r.lost()
		}
		greeted = line == engineArgument+"\n"
	}
	for {
		h, err := readHeader(in)
		if err != nil {
			return r.lost()
		}
		body, err := r.body(in, h)
		if err != nil {
			return err
		}
		switch h.Kind {
		case kindLog:
			r.log(string(body))
		case kindCall:
			if err := r.begin(ctx, h, body); err != nil {
				return err
			}
		case kindReturn:
			if len(body) > 0 {
				r.Value = body
			}
			return nil
		case kindLimit:
			return r.Limits.exceeded(h.Name, h.Line)
		default:
			return &Error{Line: h.Line, Message: string(body)}
		}
	}
}

// body reads a message's body, if that is within its limits.
func (r *run) body(in *bufio.Reader, h header) ([]byte, error) {
	most, limit, isJSON := 4*maxLog, limitOutput, false // the engine counts characters
	switch h.Kind {
	case kindCall:
		most, limit, isJSON = r.Limits.Request, limitRequest, true
	case kindReturn:
		most, isJSON = r.Limits.Output, h.Size > 0
	}
	if h.Size > most {
		return nil, r.Limits.exceeded(limit, h.Line)
	}
	body, err := readBody(in, h)
	if err != nil {
		return nil, r.lost()
	}
	if !isJSON {
		return bytes.ToValidUTF8(body, []byte("\uFFFD")), nil // JavaScript may have cut it inside a character
	}
	err = rawjson.Check(body, r.Limits.Depth)
	if _, deep := errors.AsType[*rawjson.DepthError](err); deep {
		return nil, r.Limits.exceeded(limitDepth, h.Line)
	} else if err != nil {
		return nil, &Error{Line: h.Line, Message: fmt.Sprintf("a value cannot be sent as JSON: %v", err)}
	}
	return body, nil
}

// lost explains an engine that ended without an outcome.
func (r *run) lost() error {
	r.engine.Stop(time.Second)
	state, stderr := r.engine.State(), r.engine.Stderr()
	switch {
	case state.ExitCode() == exitCPU || state.UserTime()+state.SystemTime() >= r.Limits.CPU:
		return r.Limits.exceeded(limitCPU, 0)
	case strings.Contains(stderr, "out of memory") || strings.Contains(stderr, "cannot allocate memory"):
		return r.Limits.exceeded(limitMemory, 0)
	}
	cause, _, _ := strings.Cut(strings.TrimSpace(stderr), "\n")
	return fmt.Errorf("its process ended unexpectedly (%v) %.200s", state, cause)
}

const logCut = "\n(console.log is cut here)\n"

func (r *run) log(line string) {
	if strings.HasSuffix(r.Log, logCut) {
		return
	}
	if r.Log += line; len(r.Log) > maxLog {
		r.Log = strings.ToValidUTF8(r.Log[:maxLog], "") + logCut
	}
}

// begin starts a call, which answers the engine itself.
func (r *run) begin(ctx context.Context, h header, args json.RawMessage) error {
	if len(r.Calls) >= r.Limits.Calls {
		return r.Limits.exceeded(limitCalls, h.Line)
	}
	select {
	case r.places <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	call := &Call{Name: h.Name, Line: h.Line}
	r.Calls = append(r.Calls, call)
	r.calling.Go(func() {
		defer func() { <-r.places }()
		a := r.Call(ctx, h.Name, args)
		if a.Release != nil {
			defer a.Release()
		}
		switch call.Status = a.Status; {
		case a.Status != Succeeded:
			r.send(header{Kind: kindThrown, ID: h.ID}, []byte(a.Error[:min(len(a.Error), 4*maxLog)]))
		case len(a.Value) > r.Limits.Memory/2: // it is there twice while it is parsed
			r.send(header{Kind: kindThrown, ID: h.ID}, fmt.Appendf(nil, "it ran, but its result of %d bytes is over half of limits.scripts.memory: ask for less", len(a.Value)))
		default:
			r.send(header{Kind: kindValue, ID: h.ID}, a.Value)
		}
	})
	return nil
}

func (r *run) send(h header, body []byte) {
	r.writing.Lock()
	defer r.writing.Unlock()
	_ = send(r.out, h, body) // if the engine has ended, serve finds out why
}
