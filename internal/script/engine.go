//go:build (linux || darwin || windows || freebsd) && (amd64 || arm64)

package script

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"modernc.org/quickjs"
)

const hasEngine = true

// reserve is the memory that the prelude gets beyond the limit, to report on a
// script that has used all of it.
const reserve = 1 << 20

// maxFrames bounds nested calls. They are on the Go stack, which the limit on
// memory does not count.
const maxFrames = 1000

// maxStack bounds the Go stack, in case QuickJS recurses without counting frames.
const maxStack = 128 << 20

//go:embed prelude.js
var prelude string

// The engine takes over before main, so that it works in any program that links
// this package.
func init() {
	if len(os.Args) == 2 && os.Args[1] == engineArgument {
		fmt.Fprintln(os.Stderr, runEngine())
		syscall.Exit(1)
	}
}

// An engine is the child process's side of one script.
type engine struct {
	vm      *quickjs.VM
	limits  Limits
	out     *bufio.Writer
	answers chan answer
}

type answer struct {
	header
	body string
}

// runEngine returns only if it fails. The parent ends it once it has the outcome.
func runEngine() error {
	fmt.Println("\n" + engineArgument)
	e := &engine{out: bufio.NewWriter(os.Stdout), answers: make(chan answer)}
	go e.listen(bufio.NewReader(os.Stdin))
	var s setup
	if err := json.Unmarshal([]byte((<-e.answers).body), &s); err != nil {
		return err
	}
	e.limits = s.Limits
	debug.SetMaxStack(maxStack)
	watchCPU(s.Limits.CPU)
	err := confine(s.Limits)
	if err == nil {
		e.vm, err = quickjs.NewVM()
	}
	if err == nil {
		e.vm.SetMaxStackSize(maxFrames)
		err = e.vm.RegisterHostFunc("send", e.send)
	}
	if err == nil {
		_, err = e.vm.Call(prelude, maxParallel, maxLog, s.Limits.Output, s.Limits.Request)
	}
	if err != nil {
		return err
	}
	if err = e.loop(s); strings.Contains(err.Error(), "out of memory") || err.Error() == "null" { // no room for the error either
		return send(e.out, header{Kind: kindLimit, Name: limitMemory}, nil)
	}
	return send(e.out, header{Kind: kindError}, []byte(err.Error()))
}

// listen ends the process when the parent has gone.
func (e *engine) listen(in *bufio.Reader) {
	for {
		h, err := readHeader(in)
		if err != nil {
			syscall.Exit(0)
		}
		body, err := readBody(in, h)
		if err != nil {
			syscall.Exit(0)
		}
		e.answers <- answer{h, string(body)}
	}
}

// watchCPU ends the process wherever it is. QuickJS's own interrupt would not
// reach a loop inside a built-in.
func watchCPU(limit time.Duration) {
	used := cpuTime()
	if used >= limit {
		syscall.Exit(exitCPU)
	}
	time.AfterFunc(max(limit-used, 10*time.Millisecond), func() { watchCPU(limit) })
}

// send is the only function that JavaScript has from Go.
func (e *engine) send(args []any) (any, error) {
	what, _ := args[0].(string)
	id, _ := args[1].(int)
	name, _ := args[2].(string)
	line, _ := args[3].(int)
	body, _ := args[4].(string)
	return nil, send(e.out, header{Kind: kind(what), ID: id, Name: name, Line: line}, []byte(body))
}

// loop is the event loop. It returns what was thrown outside the script's own promise.
func (e *engine) loop(s setup) error {
	wait, err := e.turn("start", s.Code, s.Input, hasLongInteger(s.Input))
	for err == nil {
		var timer <-chan time.Time
		if wait >= 0 {
			timer = time.After(wait)
		}
		select {
		case a := <-e.answers:
			if _, err = e.vm.Call("__engine.answer", a.ID, a.Kind == kindValue, a.body, hasLongInteger(a.body)); err == nil {
				wait, err = e.turn("resume")
			}
		case <-timer:
			wait, err = e.turn("tick")
		}
	}
	return err
}

// turn gives the prelude an event, and runs all that follows from it. It returns
// the wait until the next timer, which is negative if there is none.
func (e *engine) turn(event string, args ...any) (time.Duration, error) {
	e.vm.SetMemoryLimit(uintptr(e.limits.Memory))
	_, err := e.vm.Call("__engine."+event, args...)
	for jobs := 1; jobs > 0 && err == nil; {
		jobs, err = e.vm.ExecutePendingJobs()
	}
	if err != nil {
		return 0, err
	}
	e.vm.SetMemoryLimit(uintptr(e.limits.Memory + reserve))
	next, err := e.vm.Call("__engine.idle")
	milliseconds, _ := next.(int)
	return time.Duration(milliseconds) * time.Millisecond, err
}

// hasLongInteger reports whether JSON may hold an integer beyond 2^53, and so
// needs the slow parse. A regular expression in QuickJS would cost more than the fast one.
func hasLongInteger(text string) bool {
	const digits = 16
	start := 0 // of the present run of digits
	for i := range len(text) {
		switch {
		case text[i] < '0' || text[i] > '9':
			start = i + 1
		case i+1-start == digits && (start == 0 || text[start-1] != '.' && text[start-1] != '"'):
			return true
		}
	}
	return false
}
