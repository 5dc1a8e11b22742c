package jobs_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/tool"
)

func TestEventsOutliveTheirDispatcher(t *testing.T) {
	t.Parallel()
	app := tool.NewApp("lab", tool.Func(func(ctx context.Context, _ struct{}) (string, error) {
		tool.Progress(ctx, 1, 2, "before")
		_, err := tool.Ask[struct{}](ctx, "Go on?")
		tool.Progress(ctx, 2, 2, "after")
		return "", err
	}, "Reports on both sides of a question.", tool.Name("report")))
	l, ctx := newLabOf(t, "", app), t.Context()
	id := must(l.Submit(ctx, order("report", struct{}{})))
	l.until(t, id, jobs.Asked)
	l.dispatcher.Close()
	l.dispatch()
	check(t, l.Answer(ctx, id, "", 0, rawjson.Object{{Name: "answer", Value: []byte(`{"action":"accept","content":{}}`)}}), nil)
	must(l.Wait(ctx, id, nil))

	var told []string
	must(l.Wait(ctx, id, &jobs.Follower{Event: func(e jobs.Event) error {
		if e.Kind == jobs.Noticed {
			told = append(told, e.Message())
		}
		return nil
	}}))
	if got := fmt.Sprint(told); got != "[before after]" {
		t.Errorf("got %s", got)
	}
}

// Any process may rewrite a job, so an older one must not lose what a later one added.
func TestAJobOfALaterReleaseKeepsItsAdditions(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, ""), t.Context()
	must(l.Run(ctx, order("echo", map[string]string{"text": "x"}), nil)) // so that the store exists
	const id, more = "0123456789abcdef0123456789abcdef", `"more":{"priority":[1]}`
	spec := strings.NewReplacer(`"format":1,`, `"format":1,"novel":{},`+more+`,`, `"method":`, `"urgent":true,"method":`).
		Replace(string(must(os.ReadFile("testdata/spec-1.json"))))
	record := `{"format":1,"id":"` + id + `","status":"held","novel":{},` + more + `,"runs":[{"novel":1}]}`
	must(l.broker.JetStream().Publish(ctx, "toolfab.jobs.held."+id, []byte(spec)))
	must(l.broker.JetStream().Publish(ctx, "toolfab.jobs.record."+id, []byte(record)))
	check(t, l.Release(ctx, id, nil, nil, false), nil)
	if job := must(l.Wait(ctx, id, nil)); job.Runs[0].Reply.Text() != "kept" {
		t.Errorf("got %+v", job)
	}
	stream := must(l.broker.JetStream().Stream(ctx, "toolfab_jobs"))
	for _, c := range [][2]string{{"spec", more}, {"spec", `"urgent":true`}, {"record", more}} {
		if stored := must(stream.GetLastMsgForSubject(ctx, "toolfab.jobs."+c[0]+"."+id)).Data; !bytes.Contains(stored, []byte(c[1])) {
			t.Errorf("%s is gone from %s", c[1], stored)
		}
	}
}
