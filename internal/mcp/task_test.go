package mcp_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// scripted connects to a server whose results come from a function.
func scripted(t *testing.T, protocol string, result func(method string, params rawjson.Object) string) *mcp.Client {
	near, far := net.Pipe()
	go func() {
		for in := bufio.NewScanner(far); in.Scan(); {
			if m, _ := rawjson.Parse([]byte(in.Text())); m.Get("id") != nil {
				fmt.Fprintf(far, `{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", m.Get("id"), result(m.Text("method"), m.Object("params")))
			}
		}
	}()
	return connect(t, mcp.ClientConfig{Pipe: near, Protocol: protocol})
}

func TestTaskOnlyToolNeedsNoListingFirst(t *testing.T) {
	c := scripted(t, mcp.Session, func(method string, params rawjson.Object) string {
		switch {
		case method == mcp.Initialize:
			return `{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"tasks":{"requests":{"tools":{"call":{}}}}}}`
		case method == mcp.ListTools:
			return `{"tools":[{"name":"slow","execution":{"taskSupport":"required"}}]}`
		case params.Get("task") != nil:
			return `{"task":{"taskId":"t1"}}`
		}
		return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, method)
	})
	contains(t, call(t.Context(), c, "slow"), "tasks/result")
	contains(t, call(t.Context(), c, "quick"), "tools/call")
}

func TestTaskWhoseQuestionGetsNoAnswerIsCancelled(t *testing.T) {
	for name, leaves := range map[string]bool{"the caller leaves": true, "the caller cannot answer": false} {
		t.Run(name, func(t *testing.T) {
			told := make(chan string, 1)
			c := scripted(t, mcp.Stateless, func(method string, params rawjson.Object) string {
				switch method {
				case mcp.Discover:
					return fmt.Sprintf(`{"supportedVersions":[%q]}`, mcp.Stateless)
				case mcp.GetTask:
					return `{"status":"input_required","inputRequests":{"q":{"method":"elicitation/create"}}}`
				case mcp.CancelTask, mcp.UpdateTask:
					told <- method + " " + params.Text("taskId")
					return "{}"
				}
				return `{"resultType":"task","taskId":"t1"}`
			})
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			round := func(ctx context.Context, req *service.Request) (*service.Reply, error) { return c.Call(ctx, req, nil) }
			_, err := service.Converse(ctx, round, &service.Request{Method: service.CallTool, Name: "slow"}, func(context.Context, service.Question) (json.RawMessage, error) {
				if leaves {
					leave()
				}
				return nil, errors.New("no answer")
			})
			contains(t, fmt.Sprint(err), "no answer")
			if len(told) == 0 || <-told != "tasks/cancel t1" {
				t.Error("the task was not cancelled")
			}
		})
	}
}
