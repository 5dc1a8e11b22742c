package toolfab_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/tool"
)

type cliArgs struct {
	Command string `json:"command"`
}

func nornir() tool.App {
	send := func(_ context.Context, in cliArgs) (string, error) { return "sent " + in.Command, nil }
	return tool.NewApp("nornir",
		tool.Func(send, "Send a show command.", tool.Name("cli"), tool.ReadOnly()),
		tool.Func(send, "Send a configuration command.", tool.Name("cfg")),
	)
}

// newInventory writes an inventory into a temporary folder.
func newInventory() (path string, remove func()) {
	dir, err := os.MkdirTemp("", "toolfab")
	if err != nil {
		log.Fatal(err)
	}
	path = filepath.Join(dir, "inventory.yaml")
	if err := os.WriteFile(path, []byte("name: fastmcp-worker-1\n"), 0o600); err != nil {
		log.Fatal(err)
	}
	return path, func() { os.RemoveAll(dir) }
}

// List the names of one service's tools, with Close deferred.
func ExampleStart() {
	inventory, remove := newInventory()
	defer remove()
	ctx := context.Background()

	fab, err := toolfab.Start(ctx, inventory, nornir())
	if err != nil {
		panic(err)
	}
	defer fab.Close()

	results, err := fab.Client().RunJob(ctx, fabric.Job{
		Service: "fastmcp", Task: "get_tools", Workers: fabric.Any,
		Kwargs: map[string]any{"brief": true, "service": "nornir"},
	})
	if err != nil {
		panic(err)
	}
	for worker, result := range results {
		fmt.Println(worker, result.Task, result.Failed)
		fmt.Println(string(result.Result))
	}
	// Output:
	// fastmcp-worker-1 fastmcp-worker-1:get_tools false
	// ["service_nornir__task_cli","service_nornir__task_cfg"]
}

// Filter tools by name, and close by hand.
func ExampleFab_Close() {
	inventory, remove := newInventory()
	defer remove()
	ctx := context.Background()

	fab, err := toolfab.Start(ctx, inventory, nornir())
	if err != nil {
		panic(err)
	}
	client := fab.Client()
	results, err := client.RunJob(ctx, fabric.Job{
		Service: "fastmcp", Task: "get_tools", Workers: fabric.Any,
		Kwargs: map[string]any{"brief": true, "name": "*cli"},
	})
	var names []string
	if err == nil {
		err = results["fastmcp-worker-1"].Decode(&names)
	}
	fmt.Println(names, err, fab.Close())
	// Output: [service_nornir__task_cli] <nil> <nil>
}

// Submit a job, and collect its result after a restart.
func ExampleFab_Client() {
	inventory, remove := newInventory()
	defer remove()
	ctx := context.Background()

	fab, err := toolfab.Start(ctx, inventory, nornir())
	if err != nil {
		panic(err)
	}
	job, err := fab.Client().Submit(ctx, fabric.Job{Service: "nornir", Task: "cfg", Kwargs: cliArgs{"hostname r1"}})
	fab.Close()
	if err != nil {
		panic(err)
	}

	if fab, err = toolfab.Start(ctx, inventory, nornir()); err != nil {
		panic(err)
	}
	defer fab.Close()
	results, err := fab.Client().Handle(job.ID()).Wait(ctx)
	fmt.Println(string(results["fastmcp-worker-1"].Result), results["fastmcp-worker-1"].Errors, err)
	// Output: "sent hostname r1" [] <nil>
}
