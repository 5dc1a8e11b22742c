// Package testapp has the apps, the cluster and the load of the fabric's tests,
// and runs one service from an inventory for the tests of each kind.
package testapp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/toolfab/toolfab/tool"
)

// Nornir is the service of NorFab's examples, with no devices behind it.
func Nornir() tool.App {
	type cli struct {
		Commands []string `json:"commands" description:"Commands to send"`
		Host     string   `json:"host,omitempty" enum:"r1,r2"`
		DryRun   bool     `json:"dry_run,omitempty"`
		Timeout  int      `json:"timeout,omitempty" description:"Seconds to wait for the device"`
	}
	return tool.NewApp("nornir",
		tool.Func(func(_ context.Context, in cli) (cli, error) { return in, nil },
			"Send show commands to network devices.", tool.Name("cli"), tool.ReadOnly()),
		tool.Func(func(context.Context, struct{}) (string, error) { return "", errors.New("r1 refused the change") },
			"Change the configuration of network devices.", tool.Name("cfg")),
	)
}

// Work is the argument of the tools that take time.
type Work struct {
	// Ledger is a file that gets a line each time the tool starts.
	Ledger string `json:"ledger,omitempty"`
	Mark   string `json:"mark,omitempty"`
	Millis int    `json:"millis,omitempty"`
}

// Lab has a tool for each thing that must cross the broker.
func Lab() tool.App {
	type text struct {
		Text  string `json:"text"`
		Times int    `json:"times,omitempty"`
	}
	return tool.NewApp("lab",
		tool.Func(func(_ context.Context, in text) (string, error) {
			return strings.Repeat(in.Text, max(in.Times, 1)), nil
		},
			"Repeat a text.", tool.Name("echo"), tool.ReadOnly()),
		tool.Func(work, "Take time, and never run twice.", tool.Name("once")),
		tool.Func(work, "Take time, and run again if need be.", tool.Name("again"), tool.Idempotent()),
		tool.Func(greet, "Ask for a name, and greet it.", tool.Name("greet")),
		tool.Func(func(context.Context, struct{}) (int, error) { return os.Getpid(), nil },
			"Report every worker's process.", tool.Name("pid"), tool.OnAll()),
	)
}

func work(ctx context.Context, in Work) (string, error) {
	if in.Ledger != "" {
		ledger, err := os.OpenFile(in.Ledger, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return "", err
		}
		_, err = fmt.Fprintln(ledger, in.Mark)
		if err := errors.Join(err, ledger.Close()); err != nil {
			return "", err
		}
	}
	tool.Progress(ctx, 1, 2, "working")
	select {
	case <-time.After(time.Duration(in.Millis) * time.Millisecond):
		return "did " + in.Mark, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func greet(ctx context.Context, _ struct{}) (string, error) {
	answer, err := tool.Ask[struct {
		Name string `json:"name"`
	}](ctx, "Who are you?")
	return "hello, " + answer.Name, err
}
