package command_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

// TestMain lets the test binary be the program that tasks run.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "act" {
		goleak.VerifyTestMain(m)
	}
	switch args := os.Args[3:]; os.Args[2] {
	case "args":
		fmt.Printf("%s\n", rawjson.Marshal(args))
	case "cat":
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "where":
		dir, _ := os.Getwd()
		fmt.Print(filepath.Base(dir), " ", os.Getenv("A"), " ", os.Getenv("B"), " ", os.Getenv("OUTER"))
	case "user":
		fmt.Print(os.Getenv("TOOLFAB_USER"), " ", len(os.Getenv("A")), " ", os.Getenv("A"))
	case "fail":
		fmt.Print("half done")
		fmt.Fprint(os.Stderr, "cannot use ", os.Getenv("A"))
		os.Exit(3)
	case "flood":
		for range 1 << 20 {
			fmt.Print(strings.Repeat("y", 1024))
		}
	case "parent":
		_ = exec.Command(os.Args[0], "act", "child", args[0]).Run()
	case "child": // it lives until it is killed, or the test hangs up
		if conn, err := net.Dial("tcp", args[0]); err == nil {
			_, _ = conn.Read(make([]byte, 1))
		}
	}
	os.Exit(0)
}

// entry is a service with one task, t, that runs the test binary.
func entry(words, keys string) string {
	self, _ := os.Executable()
	return fmt.Sprintf("{env: {GORACE: atexit_sleep_ms=0}, tasks: {t: {run: [%q, act, %s], %s}}}", self, words, keys)
}

func TestAValueIsOneArgumentWhateverItHolds(t *testing.T) {
	s := st.Start(t, entry(`args, "{a}", "x={b}"`, "args: {a: {type: string}, b: {type: string}}"), nil)
	pieces := rapid.SampledFrom([]string{" ", "; ", "$(id)", "`", "'", `"`, "\n", "{a}", "{b}", "*", `\`, "é", "-"})
	rapid.Check(t, func(rt *rapid.T) {
		a, b := "a"+strings.Join(rapid.SliceOf(pieces).Draw(rt, "a"), ""), strings.Join(rapid.SliceOf(pieces).Draw(rt, "b"), "")
		var got []string
		err := json.Unmarshal(s.Call("t", string(rawjson.Marshal(map[string]string{"a": a, "b": b}))).Value(), &got)
		if err != nil || !slices.Equal(got, []string{a, "x=" + b}) {
			rt.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestValuesOfEachType(t *testing.T) {
	s := st.Start(t, entry(`args, "{n}", "--on={on}", "--opt={opt}", "-I{list}", "{map}", "{flag}"`, `args: {n: {type: integer}, on: {type: boolean, default: false},
      opt: {type: string, default: null}, list: {type: array, default: []}, map: {type: object, default: {}}, flag: {type: string, default: -v}}`), nil)
	st.Equal(t, s.Call("t", `{"n":9007199254740993}`).Value(), `["9007199254740993","--on=false","{}","-v"]`)
	st.Equal(t, s.Call("t", `{"n":1e3,"on":true,"opt":"","list":["a b",null,2],"map":{"k": 1},"flag":"v"}`).Value(), `["1000","--on=true","--opt=","-Ia b","-I2","{\"k\":1}","v"]`)
}

func TestBadArgumentsRunNothing(t *testing.T) {
	s := st.Start(t, entry(`args, "{host}", "{a}{b}", "{list}", "{a}-x"`, `args: {host: {enum: [r1]}, a: {default: a}, b: {default: b, pattern: '^.*$'}, list: {default: []}}`), nil)
	for args, want := range map[string]string{
		`{}`:                               "host: is required",
		`{"host":"r2"}`:                    "must be one of",
		`{"host":"r1","hots":1}`:           "unknown field",
		`{"host":"r1","b":"x\n"}`:          "pattern",
		`{"host":"r1","a":"-oProxy"}`:      `a: would start an argument with "-"`,
		`{"host":"r1","a":-1}`:             "allow_dash",
		`{"host":"r1","a":"","b":"-x"}`:    "allow_dash",
		`{"host":"r1","a":""}`:             "allow_dash",
		`{"host":"r1","list":["a","--x"]}`: "list: would start",
		`{"host":"r1","a":"a\u0000"}`:      "NUL",
		`{"host":"r1","a":[1],"b":[2]}`:    "both lists",
		`{"host":"r2","host":"r1"}`:        "duplicate",
	} {
		if reply := s.Fails("t", args, want); reply.Refusal != service.BadArguments {
			t.Errorf("%s: refusal %q", args, reply.Refusal)
		}
	}
}

func TestAListCannotMultiplyAValue(t *testing.T) {
	s := st.Start(t, entry(`args, "{a}={b}"`, "args: {a: {}, b: {}}"), nil)
	s.Fails("t", `{"a":"`+strings.Repeat("a", 1<<16)+`","b":[`+strings.Repeat("1,", 1<<10)+`1]}`, "too long")
}

func TestAllowDash(t *testing.T) {
	s := st.Start(t, entry(`args, "{a}", "{b}"`, "args: {a: {}, b: {}}, allow_dash: a"), nil)
	st.Equal(t, s.Call("t", `{"a":-1,"b":"x-"}`).Value(), `["-1","x-"]`)
	s.Fails("t", `{"a":1,"b":"-x"}`, "b: would start")
	st.Start(t, entry(`args, "{a}"`, "args: {a: {}}, allow_dash: true"), nil).Call("t", `{"a":"-x"}`)
}

func TestStdinAndOutput(t *testing.T) {
	for _, c := range []struct{ output, stdin, want string }{
		{"auto", "{\"id\":\n 9007199254740993}\n", `{"id":9007199254740993}`},
		{"auto", "42", `"42"`},
		{"auto", "[info] ok\n", `"[info] ok\n"`},
		{"text", "[1]", `"[1]"`},
		{"json", "42\n", `42`},
		{"text", strings.Repeat("x", 1<<20), `"` + strings.Repeat("x", 1<<20) + `"`},
	} {
		s := st.Start(t, entry("cat", `args: {in: {}}, stdin: "{in}", output: `+c.output), nil)
		st.Equal(t, s.Call("t", `{"in":`+string(rawjson.Quote(c.stdin))+`}`).Value(), c.want)
	}
	st.Start(t, entry("cat", "stdin: plain, output: json"), nil).Fails("t", "{}", "not JSON", "plain")
	st.Start(t, entry("args", `args: {in: {}}, stdin: "{in}"`), nil).Call("t", `{"in":"`+strings.Repeat("unread", 1<<18)+`"}`)
}

func TestEnvironmentAndFolder(t *testing.T) {
	t.Setenv("OUTER", "private")
	s := st.Start(t, entry("where", `args: {a: {}}, env: {A: "<{a}>", B: "p{w}d{{x}}"}, cwd: sub`), st.Files{"sub/file": ""})
	st.Equal(t, s.Call("t", `{"a":"v"}`).Text(), "sub <v> p{w}d{{x}} ")
}

func TestAVariableHoldsNoPlaceholders(t *testing.T) {
	const value = "p{a}w{other}d{{a}}"
	t.Setenv("BRACES", value)
	args := "args: {a: {}}"
	s := st.Start(t, entry(`args, "${BRACES}", "{a}${file:value}{a}", "${UNSET:-<{a}>}", "$${{a}}"`, args), st.Files{"value": "{a}"})
	st.Equal(t, s.Call("t", `{"a":"v"}`).Value(), `["`+value+`","v{a}v","<v>","${a}"]`)
	s = st.Start(t, entry("cat", args+`, stdin: "{a} ${BRACES}"`), nil)
	st.Equal(t, s.Call("t", `{"a":"v"}`).Text(), "v "+value)

	t.Setenv("BRACES", "p{a}w")
	shared := strings.Replace(entry("where", args+`, env: {B: "{a} ${BRACES}"}, cwd: sub`), "{env: {", `{env: {A: "${BRACES}", `, 1)
	st.Equal(t, st.Start(t, shared, st.Files{"sub/file": ""}).Call("t", `{"a":"v"}`).Text(), "sub p{a}w v p{a}w ")
}

func TestAnEditFromAPlaceholderToAVariableIsAChange(t *testing.T) {
	t.Setenv("BRACES", "{a}")
	dir, specs := t.TempDir(), map[string]bool{}
	for _, word := range []string{`"{a}"`, `"${BRACES}"`} {
		inv, err := st.Load(t, dir, entry("args, "+word, "args: {a: {}}"))
		if err != nil {
			t.Fatal(err)
		}
		specs[string(rawjson.Marshal(inv.Services["s"]))] = true // as a reload compares them
	}
	if len(specs) != 2 {
		t.Error("a reload would keep the old command")
	}
}

func TestTheInventorysFolderHoldsNoPlaceholders(t *testing.T) {
	self, _ := os.Executable()
	dir := filepath.Join(t.TempDir(), "{project}")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.Symlink(self, filepath.Join(dir, "program"))); err != nil {
		t.Fatal(err)
	}
	s := st.Try(t, dir, `{env: {GORACE: atexit_sleep_ms=0}, tasks: {t: {run: [./program, act, args, "{a}"], args: {a: {}}}}}`)
	st.Equal(t, s.Call("t", `{"a":"v"}`).Value(), `["v"]`)
}

func TestFailuresAreToolErrors(t *testing.T) {
	st.Start(t, entry("fail", "env: {A: hunter2!}"), nil).Fails("t", "{}", "exit status 3", "cannot use ***", "half done")
	st.Start(t, entry("flood", "max_output: 1KB"), nil).Fails("t", "{}", "more than 1000 bytes", "max_output")
	st.Start(t, "{tasks: {t: {run: [no-such-program]}}}", nil).Fails("t", "{}", "not found")
}

func TestEndingACallEndsItsDescendants(t *testing.T) {
	for name, end := range map[string]func(*st.Service, context.CancelFunc){
		"cancel": func(_ *st.Service, cancel context.CancelFunc) { cancel() },
		"shutdown": func(s *st.Service, _ context.CancelFunc) {
			now, cancel := context.WithCancel(t.Context())
			cancel()
			s.Host.Shutdown(now)
		},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			s := st.Start(t, entry(fmt.Sprintf("parent, %q", listener.Addr()), ""), nil)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			outcome := make(chan error, 1)
			go func() {
				_, err := s.Do(ctx, "t", "{}")
				outcome <- err
			}()
			grandchild, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer grandchild.Close()
			end(s, cancel)
			_, _ = io.ReadAll(grandchild) // returns when it has died
			if <-outcome == nil {
				t.Error("the call succeeded")
			}
		})
	}
}

func TestTimeout(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, err = st.Start(t, entry(fmt.Sprintf("child, %q", listener.Addr()), "timeout: 50ms"), nil).Do(t.Context(), "t", "{}")
	if err == nil || service.AsError(err).Code != service.CodeTimeout {
		t.Errorf("got %v", err)
	}
}

func TestDefinition(t *testing.T) {
	tool := st.Start(t, entry("args", `title: T, description: D, args: {z: {type: string}, a: {default: 1}},
      read_only: true, open_world: false, tags: net, private: true, on_all: true, task_support: required`), nil).Tool("t")
	st.Equal(t, rawjson.Marshal(tool), `{"name":"t","def":{"name":"t","title":"T","description":"D","inputSchema":{"type":"object","properties":{"z":{"type":"string"},"a":{"default":1}},`+
		`"required":["z"],"additionalProperties":false},"annotations":{"title":"T","readOnlyHint":true,"openWorldHint":false}},"tags":["net"],"private":true,"on_all":true,"tasks":"required"}`)
}

func TestACommandGetsItsUserAndTheirSecret(t *testing.T) {
	s := st.Start(t, strings.Replace(entry("user", ""), "{", "{auth: {per_user: true, env: A}, ", 1), nil)
	s.Fails("t", "{}", "must sign in")
	s.User = "bob"
	s.Fails("t", "{}", "toolfab credential set s bob")
	loan := &service.Loan{User: "ann", Secrets: map[string]string{"": "key-of-{ann}"}}
	call := func(user string) string {
		reply, err := s.Handle(t.Context(), &service.Request{Method: service.CallTool, Name: "t", Caller: service.Caller{User: user}, Loan: loan})
		if err != nil {
			t.Fatal(err)
		}
		return reply.Text()
	}
	st.Equal(t, call("ann"), "ann 12 ***")
	st.Contains(t, call("bob"), "is missing")
}
