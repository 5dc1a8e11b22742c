//go:build interop

package interop

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/tool"
)

type named struct {
	Name string `json:"name,omitempty"`
}

// tasksApp has the tools that the conformance suite's scenarios call.
func tasksApp() tool.App {
	type compute struct {
		Seconds int    `json:"seconds"`
		Label   string `json:"label,omitempty"`
	}
	type file struct {
		Filename string `json:"filename"`
	}
	return tool.NewApp("fixture",
		tool.Func(func(_ context.Context, in named) (string, error) { return "Hello, " + in.Name + "!", nil },
			"Greet someone.", tool.Name("greet"), tool.TasksForbidden),
		tool.Func(func(ctx context.Context, in compute) (string, error) {
			select {
			case <-time.After(time.Duration(in.Seconds) * time.Second):
				return "computed " + in.Label, nil
			case <-ctx.Done():
				return "", ctx.Err()
			}
		}, "Take time.", tool.Name("slow_compute"), tool.TasksOptional),
		tool.Func(func(context.Context, struct{}) (string, error) { return "", errors.New("the job failed") },
			"Fail as a tool.", tool.Name("failing_job"), tool.TasksRequired),
		tool.Func(func(context.Context, struct{}) (string, error) {
			return "", &tool.ProtocolError{Code: -32603, Message: "the job crashed"}
		}, "Fail as a request.", tool.Name("protocol_error_job"), tool.TasksOptional),
		tool.Func(func(ctx context.Context, in file) (string, error) {
			_, err := tool.Ask[struct{}](ctx, "Delete "+in.Filename+"?")
			return "deleted " + in.Filename, err
		}, "Ask for consent.", tool.Name("confirm_delete"), tool.TasksOptional),
		tool.Func(askTwice, "Ask two things at once.", tool.Name("multi_input"), tool.TasksOptional),
		tool.Func(func(ctx context.Context, _ struct{}) (string, error) {
			user, err := tool.Ask[named](ctx, "What is your name?")
			return "Hello, " + user.Name + "!", err
		}, "Ask, then work.", tool.Name("test_tool_with_task"), tool.TasksRequired),
	)
}

func askTwice(ctx context.Context, _ struct{}) (string, error) {
	var asking sync.WaitGroup
	var answers [2]named
	var errs [2]error
	for i, question := range []string{"Who sends it?", "Who gets it?"} {
		asking.Go(func() { answers[i], errs[i] = tool.Ask[named](ctx, question) })
	}
	asking.Wait()
	return answers[0].Name + " to " + answers[1].Name, errors.Join(errs[:]...)
}

func TestTasksConformance(t *testing.T) {
	inv, err := inventory.Load(filepath.Join(folder(t, "name: fixture"), "inventory.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	n, err := node.Start(t.Context(), node.Options{Inventory: inv, Apps: []tool.App{tasksApp()}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Shutdown(t.Context()) })
	url, err := n.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	// The suite's tenth scenario, tasks-status-notifications, checks nothing.
	for _, scenario := range []string{
		"lifecycle", "capability-negotiation", "wire-fields", "request-state-removal", "mrtr-input",
		"request-headers", "dispatch-and-envelope", "required-task-error", "mrtr-composition",
	} {
		t.Run(scenario, func(t *testing.T) {
			out := run(t, t.TempDir(), "conformance", "server", "--url", url+"/mcp/fixture", "--scenario", "tasks-"+scenario)
			if !strings.Contains(out, ", 0 failed, 0 warnings") || strings.Contains(out, "Passed: 0/") {
				t.Error(out)
			}
		})
	}
}

// The reference server's research tool runs only as a task of revision 2025-11-25.
func TestSessionEraTask(t *testing.T) {
	url := serve(t, folder(t, "services: {everything: {command: mcp-server-everything}, own: {command: mcp-server-everything, isolation: caller}}"))
	for _, target := range [][]string{{"--command", "mcp-server-everything"}, {url + "/everything"}, {url + "/own"}} {
		out := run(t, t.TempDir(), "toolfab", append(append([]string{"call"}, target...), "simulate-research-query", "topic=otters")...)
		if !strings.Contains(out, "Research Report: otters") {
			t.Errorf("%q gave:\n%s", target, out)
		}
	}
}
