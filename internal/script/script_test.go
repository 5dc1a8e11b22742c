package script_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/script"
)

func limits() script.Limits {
	return script.Limits{Memory: 1 << 20, Output: 1 << 14, CPU: time.Minute, Calls: 50, Request: 1 << 14, Depth: 100}
}

// tools has echo, which returns its arguments. Any other fails.
func tools(_ context.Context, name string, args json.RawMessage) script.Answer {
	if name == "echo" {
		return script.Answer{Status: script.Succeeded, Value: args}
	}
	return script.Answer{Status: script.Failed, Error: "no luck"}
}

func outcome(t *testing.T, code string, l script.Limits) string {
	result, err := script.Run(t.Context(), script.Script{Code: code, Input: []byte(`{"id":9007199254740993}`), Limits: l, Call: tools})
	if err != nil {
		return result.Log + "failed: " + err.Error()
	}
	return result.Log + string(result.Value)
}

func TestScripts(t *testing.T) {
	t.Parallel()
	const promise = "TypeError: the call of echo on line 1 is a promise: put await before it"
	const left = "The script ended without waiting for %s on line 1. Calls that it left behind may or may not have run.\n"
	for _, c := range []struct{ code, want string }{
		{``, ``},
		{`return [await call_tool("echo", input), input.id + 1n] // exact`, `[{"id":9007199254740993},9007199254740994]`},
		{`return call_tool("echo", {text: "é😀\u0000"})`, `{"text":"é😀\u0000"}`},
		{`return [JSON.stringify(input), btoa("é!"), atob("6S\nE="), atob(btoa("x".repeat(4100))).length]`, `["{\"id\":9007199254740993}","6SE=","é!",4100]`},
		{`return "😀".slice(0, 1)`, `"�"`},
		{`return (await Promise.all([...Array(40).keys()].map(n => call_tool("echo", {n})))).reduce((sum, r) => sum + r.n, 0)`, `780`},
		{`return [new Set([1]), new Map([["a", 2]]), new Error("x")]`, `[[1],{"a":2},"Error: x"]`},
		{`console.log("a", {b: 1}, null); await new Promise(r => setTimeout(r, 1)); return 1`, "a {\"b\":1} null\n1"},
		{`return [typeof require, typeof fetch, typeof std, typeof os, typeof process, typeof send, new Date(0).getHours()].join()`, `"` + strings.Repeat("undefined,", 6) + `0"`},
		{`await import("os")`, `failed: ReferenceError: could not load module 'os'`},

		{`try { await call_tool("x") } catch (e) { return [e instanceof ToolError, e.name, e.tool, e.message] }`, `[true,"ToolError","x","x: no luck"]`},
		{"console.log(1)\nawait call_tool('x')", "1\nfailed: line 2: ToolError: x: no luck"},
		{"let a\n\nreturn a.b", "failed: line 3: TypeError: cannot read property 'b' of undefined"},
		{"1\nlet let = ;", "failed: line 2: SyntaxError: 'let' is not a valid lexical identifier"},
		{"if (input) {\n1", "failed: line 2: SyntaxError: the code ends too early, or its brackets do not match"},
		{"```js\nreturn 1\n```", "failed: SyntaxError: send the code alone, with no Markdown fence"},
		{`throw {code: 1}`, `failed: {"code":1}`},
		{`await call_tool("echo", [])`, `failed: line 1: TypeError: the arguments of echo must be an object`},
		{`await new Promise(() => {})`, `failed: the script waits for a promise that nothing will resolve, or whose function ran out of limits.scripts.memory`},
		{`const f = () => f() + 1; f()`, `failed: line 1: InternalError: stack overflow`},
		{`const a = []; a.push(a); return a`, `failed: TypeError: circular reference`},

		{"const r = call_tool('echo')\nreturn {n: r.n}", "failed: line 2: " + promise},
		{`return {r: call_tool("echo")}`, "failed: line 1: the script ended without waiting for echo: put await before the call, and before any async function around it"},
		{`return {...call_tool("echo")}`, "failed: line 1: " + promise},
		{"const all = [];\n[1].forEach(async n => all.push(await call_tool('echo')))\nreturn all", "failed: line 2: the script ended without waiting for echo: put await before the call, and before any async function around it"},
		{`return {n: (async () => 1)()}`, `failed: TypeError: "n" is a promise: put await before it, or use await Promise.all(...)`},
		{`await call_tool("x").catch(() => {}); const all = []; call_tool("echo").then(r => all.push(r)); return all`, "failed: line 1: the script ended without waiting for echo: put await before the call, and before any async function around it"},
		{`return Promise.race([call_tool("echo"), 1])`, fmt.Sprintf(left, "echo") + "1"},
		{`return Promise.all([call_tool("x"), call_tool("x")]).catch(() => 1)`, fmt.Sprintf(left, "x") + "1"},
	} {
		if got := outcome(t, c.code, limits()); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.code, got, c.want)
		}
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ code, limit string }{
		{`for (;;) try { for (;;); } catch {}`, "limits.scripts.cpu"},
		{`for (;;) await 0`, "limits.scripts.cpu"},
		{`/^(a+)+$/.test("a".repeat(64) + "b")`, "limits.scripts.cpu"},
		{`Array.prototype.indexOf.call({length: 2 ** 53 - 1}, 1)`, "limits.scripts.cpu"},
		{`new Uint8Array(2 ** 30).fill(1)`, "limits.scripts.memory"},
		{`return "x".repeat(2 ** 30)`, "limits.scripts.memory"},
		{`globalThis.all = []; for (;;) all.push(new ArrayBuffer(2 ** 16))`, "limits.scripts.memory"},
		{`await 0; for (globalThis.list = null;;) list = {list, a: 1, b: 2, c: 3}`, "limits.scripts.memory"},
		{`return "x".repeat(2 ** 14)`, "limits.scripts.output"},
		{`return "é".repeat(2 ** 13)`, "limits.scripts.output"},
		{`let v = []; for (let i = 0; i < 200; i++) v = [v]; return v`, "limits.depth"},
		{`let v = []; for (let i = 0; i < 1500; i++) v = [v]; return v`, "limits.depth"},
		{`let v = {}; for (let i = 0; i < 200; i++) v = {v}; await call_tool("echo", v)`, "limits.depth"},
		{`await call_tool("echo", {text: "x".repeat(2 ** 14)})`, "limits.request"},
		{`for (;;) try { await call_tool("echo") } catch {}`, "limits.scripts.calls"},
	} {
		l := limits()
		if strings.HasSuffix(c.limit, "cpu") {
			l.CPU = 150 * time.Millisecond
		}
		_, err := script.Run(t.Context(), script.Script{Code: c.code, Limits: l, Call: tools})
		if e, ok := errors.AsType[*script.Error](err); !ok || e.Limit != c.limit || !strings.Contains(e.Message, c.limit) {
			t.Errorf("%s\n got %v\nwant %s", c.code, err, c.limit)
		}
	}
}

func TestAResultArrivesOrItsCallNamesTheLimit(t *testing.T) {
	t.Parallel()
	sized := func(_ context.Context, name string, args json.RawMessage) script.Answer {
		var size struct{ KiB int }
		_ = json.Unmarshal(args, &size)
		value := `"` + strings.Repeat("x", size.KiB<<10) + `"`
		if name == "objects" {
			value = "[" + strings.Repeat("{},", size.KiB<<10/3) + "0]"
		}
		return script.Answer{Status: script.Succeeded, Value: []byte(value)}
	}
	l := limits()
	l.Memory = 3 << 20 // QuickJS counts 1100 KiB as 2 MiB, so the text and its value are over this
	result, err := script.Run(t.Context(), script.Script{Limits: l, Call: sized, Code: `const seen = []
		for (const [name, KiB] of [["text", 1100], ["text", 1537], ["objects", 300], ["text", 1]])
			seen.push(await call_tool(name, {KiB}).then(r => r.length >> 10, e => e instanceof ToolError && e.message.includes("limits.scripts.memory")))
		return seen`})
	if got := string(result.Value); got != "[1100,true,true,1]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestLogIsBounded(t *testing.T) {
	t.Parallel()
	got := outcome(t, `for (let i = 0; i < 1000; i++) console.log("é".repeat(100)); return 1`, limits())
	if len(got) > 9000 || !strings.HasSuffix(got, "(console.log is cut here)\n1") {
		t.Errorf("%d bytes, ending %q", len(got), got[max(len(got)-50, 0):])
	}
}

func TestCallsRunSideBySideAndEndWithTheScript(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	var arrived sync.WaitGroup
	arrived.Add(16) // and a seventeenth would panic
	go func() {
		arrived.Wait()
		cancel()
	}()
	result, err := script.Run(ctx, script.Script{
		Code: `await Promise.all([...Array(20)].map(() => call_tool("hang")))`, Limits: limits(),
		Call: func(ctx context.Context, _ string, _ json.RawMessage) script.Answer {
			arrived.Done()
			<-ctx.Done()
			return script.Answer{Status: script.Unknown}
		},
	})
	if got := fmt.Sprint(*result.Calls[15]); !errors.Is(err, context.Canceled) || got != "{hang 1 may have run}" {
		t.Errorf("%v, and the last call is %s", err, got)
	}
}
