package upstream_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
	"github.com/toolfab/toolfab/internal/service"
)

const serverFlag = "-be-fragile-server"

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == serverFlag {
		serveFragile(os.Stdin, os.Stdout)
		return
	}
	m.Run()
}

// serveFragile does one thing at a time, and has tools that put it out of order.
func serveFragile(r io.Reader, w io.Writer) {
	tool, silent := "first", false
	for in := bufio.NewScanner(r); in.Scan(); {
		m, _ := rawjson.Parse([]byte(in.Text()))
		respond := func(kind, value string) {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,%q:%s}`+"\n", m.Get("id"), kind, value)
		}
		switch what := m.Text("method") + " " + m.Object("params").Text("name"); {
		case silent, what == "tools/call hang":
			silent = true
		case what == "initialize ":
			respond("result", `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"prompts":{}}}`)
		case what == "tools/list ":
			respond("result", fmt.Sprintf(`{"tools":[{"name":%q}]}`, tool))
		case what == "prompts/list " && tool == "first":
			respond("result", `{"prompts":[{"name":"p"}]}`)
		case what == "tools/call change":
			tool = "second"
			fmt.Fprintln(w, `{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
			respond("result", `{}`)
		case what == "tools/call change quietly":
			tool = "second"
			respond("result", `{}`)
		case m.Get("id") != nil:
			respond("error", `{"code":-32000,"message":"failed","data":{"key":"sk-very-secret"}}`)
		}
	}
}

func start(t *testing.T) *upstream.Service {
	self, _ := os.Executable()
	secrets := secret.NewSent(secret.Hidden)
	secrets.Add(true, "sk-very-secret")
	s := upstream.Start(upstream.Config{
		Client:       mcp.ClientConfig{Command: &proc.Command{Path: self, Args: []string{serverFlag}}, Protocol: mcp.Session},
		StartTimeout: time.Second, Secrets: secrets,
	})
	t.Cleanup(func() { s.Close() })
	await(t, s, func(c *service.Catalog) bool { return c.State == service.Ready })
	return s
}

func await(t *testing.T, s service.Service, done func(*service.Catalog) bool) {
	t.Helper()
	changes, stop := service.Changes(s.Watch)
	defer stop()
	for !done(s.Catalog()) {
		select {
		case <-changes:
		case <-time.After(30 * time.Second):
			t.Fatalf("the catalog stays %s", rawjson.Marshal(s.Catalog()))
		}
	}
}

func call(ctx context.Context, s service.Service, name string) error {
	_, err := s.Handle(ctx, &service.Request{Method: service.CallTool, Name: name})
	return err
}

func TestHungServerIsReplaced(t *testing.T) {
	s := start(t)
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if call(brief, s, "hang") == nil {
		t.Fatal("it answered")
	}
	await(t, s, func(c *service.Catalog) bool {
		return c.State == service.Ready && strings.Contains(c.Error, "did not answer")
	})
	if err := call(t.Context(), s, "change"); err != nil {
		t.Error(err)
	}
}

func TestListThatFailsStaysAsItWas(t *testing.T) {
	s := start(t)
	if err := call(t.Context(), s, "change"); err != nil {
		t.Fatal(err)
	}
	if await(t, s, func(c *service.Catalog) bool { return c.Tool("second") != nil }); s.Catalog().Prompt("p") == nil {
		t.Error("the prompt is gone")
	}
}

func TestSecretInAnErrorsDataIsMasked(t *testing.T) {
	if data := service.AsError(call(t.Context(), start(t), "other")).Data; string(data) != `{"key":"***"}` {
		t.Errorf("got %s", data)
	}
}

func TestChangeThatIsNotAnnouncedIsFoundByPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		go serveFragile(far, far)
		s := upstream.Start(upstream.Config{Client: mcp.ClientConfig{Pipe: near, Protocol: mcp.Session}})
		defer s.Close()
		if err := call(t.Context(), s, "change quietly"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(31 * time.Second)
		if s.Catalog().Tool("second") == nil {
			t.Errorf("it lists %v", s.Catalog().ToolNames())
		}
	})
}
