package fabric_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/tool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func inventory(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "inventory.yaml")
	if err := os.WriteFile(path, []byte("name: w"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func start(t *testing.T, path string, apps ...tool.App) *fabric.Client {
	fab := must(toolfab.Start(t.Context(), path, apps...))
	t.Cleanup(func() { fab.Close() })
	return fab.Client()
}

func TestSpecResultHasNorFabsFields(t *testing.T) {
	client := start(t, inventory(t), testapp.Nornir())
	results := must(client.RunJob(t.Context(), fabric.Job{Service: "nornir", Task: "cfg"}))
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(must(json.Marshal(results["w"])), &fields); err != nil {
		t.Fatal(err)
	}
	const want = "[diff dry_run errors failed juuid messages resources result service status task task_completed task_started]"
	if got := fmt.Sprint(slices.Sorted(maps.Keys(fields))); got != want {
		t.Errorf("got %s", got)
	}
	if err := results["w"].Decode(new(string)); err == nil || err.Error() != "w:cfg failed: r1 refused the change" {
		t.Errorf("got %v", err)
	}
}

func TestTargets(t *testing.T) {
	path := inventory(t)
	client := start(t, path, testapp.Lab())
	start(t, path, testapp.Lab())
	start(t, path)
	apart := start(t, inventory(t), testapp.Nornir())
	run := func(client *fabric.Client, job fabric.Job) string {
		results, err := client.RunJob(t.Context(), job)
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(len(results), slices.Sorted(maps.Keys(results)))
	}
	for want, job := range map[string]fabric.Job{
		"1 [w":                               {Service: "lab", Task: "pid"},
		"2 [w w-2]":                          {Service: "lab", Task: "pid", Workers: fabric.All},
		"1 [w-2]":                            {Service: "lab", Task: "pid", Workers: fabric.Named("w-2", "w-2")},
		`"w-3" does not host lab`:            {Service: "lab", Task: "pid", Workers: "w,w-3"},
		`unknown worker "w2". Did you mean`:  {Service: "lab", Task: "pid", Workers: "w2"},
		`unknown worker ""`:                  {Service: "lab", Task: "pid", Workers: fabric.Named()},
		`"lap". Did you mean: lab?`:          {Service: "lap", Task: "pid"},
		`unknown service "nornir"`:           {Service: "nornir", Task: "cli"},
		"Did you mean: echo?":                {Service: "lab", Task: "ecoh"},
		"invalid arguments for echo":         {Service: "lab", Task: "echo", Kwargs: map[string]int{"text": 1}},
		"for pid: not a JSON object":         {Service: "lab", Task: "pid", Kwargs: []int{1}},
		"encoding the arguments of pid: jso": {Service: "lab", Task: "pid", Kwargs: t.Run},
	} {
		if got := run(client, job); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if got := run(apart, fabric.Job{Service: "fastmcp", Task: "get_version", Workers: fabric.All}); got != "1 [w]" {
		t.Errorf("another inventory in the same process sees %s", got)
	}
}

func TestEventsAndAnswers(t *testing.T) {
	client, ctx := start(t, inventory(t), testapp.Lab()), t.Context()
	events := func(task string) (told string) {
		job := must(client.Submit(ctx, fabric.Job{Service: "lab", Task: task}))
		for event, err := range job.Events(ctx) {
			if err == nil && event.Kind == fabric.EventQuestion && bytes.Contains(event.Schema, []byte(`"name"`)) {
				err = job.Answer(ctx, event, map[string]string{"name": "Ann"})
			}
			if err != nil {
				t.Fatal(err)
			}
			told += fmt.Sprintf("%s(%s %v/%v) ", event.Kind, event.Message, event.Done, event.Total)
		}
		return told + string(must(job.Wait(ctx))["w"].Result)
	}
	for task, want := range map[string]string{
		"once":  `started( 0/0) progress(working 1/2) finished( 0/0) "did "`,
		"greet": `started( 0/0) question(Who are you? 0/0) finished( 0/0) "hello, Ann"`,
	} {
		if got := events(task); got != want {
			t.Errorf("got %s", got)
		}
	}
	if results := must(client.RunJob(ctx, fabric.Job{Service: "lab", Task: "greet"})); !results["w"].Failed {
		t.Errorf("with nobody to ask: %+v", results)
	}
}

func TestCancelReachesTheTask(t *testing.T) {
	running, stopped := make(chan struct{}), make(chan struct{})
	client := start(t, inventory(t), tool.NewApp("slow", tool.Func(func(ctx context.Context, _ struct{}) (string, error) {
		running <- struct{}{}
		<-ctx.Done()
		stopped <- struct{}{}
		return "", ctx.Err()
	}, "Waits.", tool.Name("wait"))))
	job := fabric.Job{Service: "slow", Task: "wait"}

	handle := must(client.Submit(t.Context(), job))
	<-running
	if err := handle.Cancel(t.Context()); err != nil {
		t.Fatal(err)
	}
	<-stopped
	if results, err := handle.Wait(t.Context()); !errors.Is(err, fabric.ErrCancelled) || !results["w"].Failed {
		t.Errorf("got %+v, %v", results, err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-running
		cancel()
	}()
	if _, err := client.RunJob(ctx, job); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-stopped
}

func TestTokensNeverReachTheDisk(t *testing.T) {
	const token, canary = "s3cret-s3cret-s3cret-s3cret", "an-ordinary-argument"
	path := inventory(t)
	client := start(t, path, testapp.Lab())
	job := fabric.Job{Service: "fastmcp", Task: "bearer_token_store", Kwargs: map[string]string{"username": "ann", "token": token}}
	if results := must(client.RunJob(t.Context(), job)); results["w"].Failed {
		t.Fatal(results)
	}
	if _, err := client.Submit(t.Context(), job); err == nil {
		t.Error("a token was submitted")
	}
	must(client.RunJob(t.Context(), fabric.Job{Service: "lab", Task: "echo", Kwargs: map[string]string{"text": canary}}))
	var disk []byte
	err := filepath.WalkDir(filepath.Dir(path), func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		disk = append(disk, data...)
		return nil
	})
	if err != nil || bytes.Contains(disk, []byte(token)) || !bytes.Contains(disk, []byte(canary)) {
		t.Errorf("the state folder has the token, or this test cannot see jobs: %v", err)
	}
}

func TestMarkupDoesNotInflateArguments(t *testing.T) {
	text := strings.Repeat("<", 4<<20) // over limits.request if escaped
	job := fabric.Job{Service: "lab", Task: "echo", Kwargs: map[string]string{"text": text}}
	var got string
	if err := must(start(t, inventory(t), testapp.Lab()).RunJob(t.Context(), job))["w"].Decode(&got); err != nil || got != text {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestCancelFreesATaskThatWaitsForAnAnswer(t *testing.T) {
	freed, ctx := make(chan error, 1), t.Context()
	client := start(t, inventory(t), tool.NewApp("shy", tool.Func(func(ctx context.Context, _ struct{}) (string, error) {
		_, err := tool.Ask[struct{ Sure bool }](ctx, "Sure?")
		freed <- err
		return "", err
	}, "Ask.", tool.Name("ask"))))
	job := must(client.Submit(ctx, fabric.Job{Service: "shy", Task: "ask", Timeout: time.Minute}))
	for event := range job.Events(ctx) {
		if event.Kind == fabric.EventQuestion {
			break
		}
	}
	if err := job.Cancel(ctx); err != nil {
		t.Fatal(err)
	}
	if err := <-freed; !errors.Is(err, context.Canceled) {
		t.Errorf("the question ended with %v", err)
	}
}
