package fabric_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/tool"
)

type note struct {
	Text string `json:"text"`
}

// startNotes runs an inventory in dir, with a service notes that has a task add.
func startNotes(dir, inventory string) *toolfab.Fab {
	path := filepath.Join(dir, "inventory.yaml")
	if err := os.WriteFile(path, []byte(inventory), 0o600); err != nil {
		panic(err)
	}
	add := func(_ context.Context, in note) (string, error) { return "added " + in.Text, nil }
	return must(toolfab.Start(context.Background(), path, tool.NewApp("notes", tool.Func(add, "Adds a note.", tool.Name("add")))))
}

func ExampleErrFull() {
	dir := must(os.MkdirTemp("", "toolfab"))
	defer os.RemoveAll(dir)
	fab := startNotes(dir, "jobs: {max_size: 1MiB}")
	defer fab.Close()

	_, err := fab.Client().Submit(context.Background(), fabric.Job{Service: "notes", Task: "add", Kwargs: note{strings.Repeat("x", 1<<20)}})
	if errors.Is(err, fabric.ErrFull) {
		fmt.Println("the job was not stored, and will not run")
	}
	// Output: the job was not stored, and will not run
}

func ExampleNewJetStreamClient() {
	dir := must(os.MkdirTemp("", "toolfab"))
	defer os.RemoveAll(dir)
	broker := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, JetStreamDomain: "hub", StoreDir: dir,
	}))
	broker.Start()
	defer broker.WaitForShutdown()
	defer broker.Shutdown()
	fab := startNotes(dir, fmt.Sprintf("name: w\nbroker: {url: %q, domain: hub}", broker.ClientURL()))
	defer fab.Close()

	ctx := context.Background()
	conn := must(nats.Connect(broker.ClientURL()))
	defer conn.Close()
	client := must(fabric.NewJetStreamClient(ctx, must(jetstream.NewWithDomain(conn, "hub"))))
	defer client.Close()
	results := must(client.RunJob(ctx, fabric.Job{Service: "notes", Task: "add", Kwargs: note{"milk"}}))
	fmt.Println(string(results["w"].Result))
	// Output: "added milk"
}
