package mcp_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

const handshake = `{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}`

func TestMain(m *testing.M) {
	if os.Getenv("QUIRK") == "slow start" {
		time.Sleep(1700 * time.Millisecond) // past the probe's timeout
	}
	testserver.ServeIfAsked()
	if quirk := os.Getenv("QUIRK"); quirk != "" {
		misbehave(quirk)
		return
	}
	m.Run()
}

// misbehave is a session-era server with the habits that real ones have.
func misbehave(quirk string) {
	fmt.Println("Server starting...\n{\"level\":\"info\",\"id\":1}")
	in, pages := bufio.NewScanner(os.Stdin), 0
	big := `{"content":[{"type":"text","text":"` + strings.Repeat("x", 1<<20) + `"}]}`
	for in.Scan() {
		m, _ := rawjson.Parse([]byte(in.Text()))
		respond := func(result string) { fmt.Printf(`{"result":%s,"jsonrpc":"2.0","id":%s}`+"\r\n", result, m.Get("id")) }
		switch m.Text("method") + " " + m.Object("params").Text("name") {
		case "server/discover ":
			if quirk == "dies of the probe" {
				os.Exit(1)
			} else if quirk != "ignores the probe" {
				fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32002,"message":"not initialized"}}`+"\n", m.Get("id"))
			}
		case "initialize ":
			if quirk == "is no server" {
				return
			} else if quirk == "waits for a person" {
				continue
			}
			respond(handshake)
		case "tools/list ":
			respond(map[string]string{
				"":  `{"tools":[{"name":"a","inputSchema":true}],"nextCursor":"2"}`,
				"2": `{"tools":[{"name":"a"},{"name":"b"}],"nextCursor":"2"}`,
			}[m.Object("params").Text("cursor")])
		case "tools/call big":
			respond(big)
		case "tools/call batch":
			fmt.Println(strings.ReplaceAll(batch, "ID", string(m.Get("id"))))
		case "tools/call flood":
			for range 40 {
				fmt.Printf(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":%q}}`+"\n", strings.Repeat("x", 1<<20))
			}
			respond(`{}`)
		case "tools/call nan":
			fmt.Printf(`{"level":"debug","sent":{"jsonrpc":"2.0","id":%s,"result":{}}}`+"\n", m.Get("id"))
			respond(`{"structuredContent":{"mean":NaN}}`)
		case "resources/list ":
			items := make([]string, 50_010)
			for i := range items {
				items[i] = fmt.Sprintf(`{"uri":"%d"}`, i)
			}
			respond(`{"resources":[` + strings.Join(items, ",") + `]}`)
		case "prompts/list ":
			pages++
			respond(fmt.Sprintf(`{"prompts":[{"name":"%d","description":"%01000d"}],"nextCursor":"%[1]d"}`, pages, 0))
		case "tools/call ask":
			var answers []string
			for _, method := range []string{"ping", "made/up"} {
				fmt.Printf(`{"jsonrpc":"2.0","id":%s,"method":%q}`+"\n", m.Get("id"), method)
				in.Scan()
				answers = append(answers, in.Text())
			}
			respond(`{"structuredContent":[` + strings.Join(answers, ",") + `]}`)
		}
	}
}

func quirky(quirk string, args ...string) mcp.ClientConfig {
	self, _ := os.Executable()
	return mcp.ClientConfig{Command: &proc.Command{Path: self, Args: args, Env: proc.Env(map[string]string{"QUIRK": quirk})}}
}

func connect(t testing.TB, config mcp.ClientConfig) *mcp.Client {
	t.Helper()
	c, err := mcp.Connect(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

// call returns a tool's value, or the error's text.
func call(ctx context.Context, c *mcp.Client, name string) string {
	reply, err := c.Call(ctx, &service.Request{Method: service.CallTool, Name: name}, nil)
	if err != nil {
		return "error: " + err.Error()
	}
	return string(reply.Value())
}

func contains(t *testing.T, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("want %s in %.400s", want, got)
		}
	}
}

func TestOlderServersSurviveTheProbe(t *testing.T) {
	for _, quirk := range []string{"refuses the probe", "ignores the probe", "dies of the probe"} {
		t.Run(quirk, func(t *testing.T) {
			t.Parallel()
			if got := connect(t, quirky(quirk)).Info().Protocol; got != "2025-06-18" {
				t.Error(got)
			}
		})
	}
}

func TestSlowStarterStillWorks(t *testing.T) {
	t.Parallel()
	contains(t, call(t.Context(), connect(t, quirky("slow start", testserver.Flag)), "count"), `"1"`)
}

func TestStrayOutputIsShownWhenTheHandshakeFails(t *testing.T) {
	_, err := mcp.Connect(t.Context(), quirky("is no server"))
	contains(t, fmt.Sprint(err), "Server starting...")
	if strings.Contains(fmt.Sprint(err), "first message") {
		t.Errorf("blames the probe: %v", err)
	}
}

func TestEndlessPagesLongLinesAndServerRequests(t *testing.T) {
	c := connect(t, quirky("none"))
	tools, err := c.Tools(t.Context())
	if err != nil || len(tools) != 2 || string(tools[0].InputSchema()) != "true" {
		t.Errorf("got %d tools, %v", len(tools), err)
	}
	if got := call(t.Context(), c, "big"); len(got) != 1<<20+2 {
		t.Errorf("got %d bytes", len(got))
	}
	contains(t, call(t.Context(), c, "ask"), `"result":{}`, `"code":-32601`)
}

func TestDeathIsReportedWithStderr(t *testing.T) {
	c := connect(t, quirky("", testserver.Flag))
	contains(t, call(t.Context(), c, "die"), "exit status 3", "fatal: bad key")
	_, err := c.Call(t.Context(), &service.Request{Method: service.CallTool, Name: "count"}, nil)
	if rpc, ok := errors.AsType[*service.Error](err); !ok || rpc.Code != service.CodeUnavailable {
		t.Errorf("a later call certainly did not run, but got %v", err)
	}
}

func TestBrokenReplyFailsItsCallAtOnce(t *testing.T) {
	contains(t, call(t.Context(), connect(t, quirky("none")), "nan"), "reply is malformed", "invalid character 'N'")
}

func TestPagesAreBoundedInBytes(t *testing.T) {
	config := quirky("none")
	config.MaxResult = 2000
	_, err := connect(t, config).Prompts(t.Context())
	contains(t, fmt.Sprint(err), "8000 bytes", "limits.result")
}

func TestCancellationGoesOutBeforeThePipeCloses(t *testing.T) {
	near, far := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	last := make(chan string)
	go func() {
		var line string
		for in := bufio.NewScanner(far); in.Scan(); {
			if line = in.Text(); strings.Contains(line, `"initialize"`) {
				fmt.Fprintf(far, `{"jsonrpc":"2.0","id":1,"result":%s}`+"\n", handshake)
			} else if strings.Contains(line, "tools/call") {
				cancel()
			}
		}
		last <- line
	}()
	c := connect(t, mcp.ClientConfig{Pipe: near, Protocol: "2025-06-18"})
	call(ctx, c, "wait")
	c.Close()
	contains(t, <-last, `"notifications/cancelled","params":{"requestId":2}`)
}

func TestServerThatNeverStartsIsQuoted(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := mcp.Connect(ctx, quirky("waits for a person"))
	contains(t, fmt.Sprint(err), "deadline exceeded", "Server starting...")
}

func TestSlowCallerHoldsUpNobodyAndQueuesLittle(t *testing.T) {
	c, notices := connect(t, quirky("none")), 0
	_, err := c.Call(t.Context(), &service.Request{Method: service.CallTool, Name: "flood", Sink: func(service.Notice) {
		if notices++; notices == 1 {
			contains(t, call(t.Context(), c, "big"), "xxx") // its answer comes after the whole flood
		}
	}}, nil)
	if err != nil || notices > 8 {
		t.Errorf("%d notices of a megabyte were kept, and the call gave %v", notices, err)
	}
}

func TestListOfAFullGatewayFitsTheDefaultLimit(t *testing.T) {
	if items, err := connect(t, quirky("none")).Resources(t.Context()); len(items) != 50_010 {
		t.Errorf("got %d: %v", len(items), err)
	}
}

func BenchmarkLargeResultOverStdio(b *testing.B) {
	c := connect(b, quirky("none"))
	b.ReportAllocs()
	b.SetBytes(1 << 20)
	for b.Loop() {
		if _, err := c.Call(b.Context(), &service.Request{Method: service.CallTool, Name: "big"}, nil); err != nil {
			b.Fatal(err)
		}
	}
}
