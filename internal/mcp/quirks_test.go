package mcp_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolfab/toolfab/internal/mcp"
)

// overPipe is a session-era server on a shared stream. It answers a method with
// the script's line, in which ID stands for the request's id.
func overPipe(t *testing.T, script map[string]string) mcp.ClientConfig {
	client, server := net.Pipe()
	t.Cleanup(func() { server.Close() })
	script[mcp.Initialize] = `{"jsonrpc":"2.0","id":ID,"result":` + handshake + `}`
	go func() {
		for in := bufio.NewScanner(server); in.Scan(); {
			if m, _ := mcp.Parse(in.Bytes()); script[m.Method] != "" {
				fmt.Fprintln(server, strings.ReplaceAll(script[m.Method], "ID", string(m.ID)))
			}
		}
	}()
	return mcp.ClientConfig{Protocol: "2025-06-18", Pipe: client}
}

func TestBytesThatAreNotUTF8AreReplaced(t *testing.T) {
	const answer = `{"jsonrpc":"2.0","id":ID,"result":{"tools":[{"name":"a","description":"caf` + "\xe9" + `"}],"structuredContent":"caf` + "\xe9" + `"}}`
	plain, stream := func(u turn) { u.send(answer) }, func(u turn) { u.stream("data: " + answer + "\n\n") }
	for _, config := range []mcp.ClientConfig{
		overPipe(t, map[string]string{"tools/call": answer, "tools/list": answer}),
		overHTTP(t, map[string]func(turn){"tools/call": plain, "tools/list": plain}),
		overHTTP(t, map[string]func(turn){"tools/call": stream, "tools/list": stream}),
	} {
		c := connect(t, config)
		contains(t, call(briefly(t), c, "a"), "caf\uFFFD")
		tools, err := c.Tools(briefly(t))
		if err != nil || len(tools) != 1 {
			t.Fatalf("got %v, %v", tools, err)
		}
		contains(t, string(tools[0].Def.JSON()), "caf\uFFFD")
	}
}

func TestAnErrorWithNoIDEndsTheOnlyCall(t *testing.T) {
	const failure, success = `{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"closed"}}`, `{"jsonrpc":"2.0","id":ID,"result":{"structuredContent":"done"}}`
	c := connect(t, overPipe(t, map[string]string{"tools/list": success, "tools/call": failure}))
	if _, err := c.Tools(briefly(t)); err != nil {
		t.Fatal(err)
	}
	contains(t, call(briefly(t), c, "a"), "error: ", "closed")

	// Here the error is the late answer to the handshake's notification.
	c = connect(t, overPipe(t, map[string]string{"tools/call": failure + "\n" + success}))
	contains(t, call(briefly(t), c, "a"), `"done"`)
}

func TestARefusedRevisionIsFollowedByAnOlderOne(t *testing.T) {
	for _, refusal := range []string{`{"jsonrpc":"2.0","id":ID,"error":{"code":-32602,"message":"no"}}`, "Unsupported protocol version"} {
		config := overHTTP(t, map[string]func(turn){mcp.Initialize: func(u turn) {
			if u.Body.Text("protocolVersion") == "2025-03-26" {
				u.result(`{"protocolVersion":"2025-03-26"}`)
				return
			}
			u.WriteHeader(http.StatusBadRequest)
			u.send("%s", refusal)
		}})
		config.Protocol = ""
		contains(t, connect(t, config).Info().Protocol, "2025-03-26")
		config.Protocol = mcp.Session
		if c, err := mcp.Connect(briefly(t), config); err == nil {
			c.Close()
			t.Error("a pinned revision was given up")
		}
	}
}

func TestASessionThatA400DisownsIsReplaced(t *testing.T) {
	for message, want := range map[string]string{"Bad Request: Server not initialized": `"2"`, "Session not found": `"2"`, "ledger not initialized": "error: "} {
		c := connect(t, overHTTP(t, map[string]func(turn){"tools/call": func(u turn) {
			if session := u.r.Header.Get(mcp.HeaderSession); session != "1" {
				u.result(`{"structuredContent":"` + session + `"}`)
				return
			}
			u.WriteHeader(http.StatusBadRequest)
			u.send(`{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":%q}}`, message)
		}}))
		contains(t, call(briefly(t), c, "a"), want)
	}
}

func TestCookiesStayWithOneConnectionAndOneUser(t *testing.T) {
	var nodes atomic.Int64
	config := overHTTP(t, map[string]func(turn){
		mcp.Initialize: func(u turn) {
			u.Header()["Set-Cookie"] = []string{fmt.Sprint("node=", nodes.Add(1)), "key=theirs"}
			u.result(handshake)
		},
		"tools/call": func(u turn) {
			u.Header().Set("Set-Cookie", "user=ann")
			u.result(`{"structuredContent":"` + u.r.Header.Get("Cookie") + `"}`)
		},
	})
	config.Header = http.Header{"Cookie": {"key=mine"}}
	for _, want := range []string{`"key=mine; node=1; user=ann"`, `"key=mine; node=2"`} {
		c := connect(t, config)
		call(briefly(t), c, "a")
		contains(t, call(briefly(t), c, "a"), want)
		config.Shared = true
	}
}
