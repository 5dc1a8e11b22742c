package toolfab_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/tool"
)

func TestStartWithNoInventory(t *testing.T) {
	scratch := t.TempDir()
	for _, variable := range []string{"TMPDIR", "TMP"} {
		t.Setenv(variable, scratch)
	}
	seen := make(chan string, 2)
	note := func(next tool.Handler) tool.Handler {
		return func(ctx context.Context, c tool.Call) (*tool.Result, error) {
			seen <- c.App + " " + string(c.Args)
			return next(ctx, c)
		}
	}
	fab, err := toolfab.Start(t.Context(), "", tool.Wrap(nornir(), note), tool.NewApp("lab", nornir().ListTools()[0]))
	if err != nil {
		t.Fatal(err)
	}
	defer fab.Close()
	results, err := fab.Client().RunJob(t.Context(), fabric.Job{Service: "lab", Task: "cli", Kwargs: cliArgs{"x"}})
	for _, result := range results {
		if string(result.Result) != `"sent x"` {
			t.Errorf("got %+v", result)
		}
	}
	if err != nil || len(results) != 1 {
		t.Fatalf("got %v, %v", results, err)
	}
	url, err := fab.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	connection, err := tool.Connect(t.Context(), tool.Server{Name: "fab", URL: url + "/mcp"})
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	m := tool.NewManager()
	if err := m.Add(connection.ListTools()...); err != nil {
		t.Fatal(err)
	}
	if found := m.Tools(tool.Filter{Names: []string{"lab_cli", "nornir_cli", "cfg"}}); len(found) != 3 {
		t.Errorf("found %d of the three names", len(found))
	}
	result, err := m.Call(t.Context(), "nornir_cli", []byte(`{"command":1}`))
	if got := fmt.Sprint(result, err); !strings.Contains(got, "must be a string") || len(seen) != 1 || <-seen != `nornir {"command":1}` {
		t.Errorf("got %s, or the middleware missed it", got)
	}
	if err := fab.Close(); err != nil {
		t.Error(err)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("Close left %v", left)
	}
}
