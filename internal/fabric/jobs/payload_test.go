package jobs_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
)

func TestLargePayloadsOnAServerOfSmallMessages(t *testing.T) {
	t.Parallel()
	s := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: 16 << 10,
	}))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	text := strings.Repeat("x", 300_000)
	o := order("echo", map[string]any{"text": text})
	o.Timeout = time.Minute
	job := must(newLab(t, "broker: {url: '"+s.ClientURL()+"'}").Run(t.Context(), o, nil))
	if job.Status != jobs.Completed || job.Runs[0].Reply.Text() != text {
		t.Errorf("got %s, %v", job.Status, job.Runs[0].Err)
	}
}

func TestAResultThatFindsNoRoomFailsItsJob(t *testing.T) {
	t.Parallel()
	l := newLab(t, "")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(l.Run(ctx, order("echo", map[string]any{"text": "x"}), nil)) // so that the store exists
	must(l.broker.ObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: "toolfab_job_blobs", MaxBytes: 200_000}))
	o := order("echo", map[string]any{"text": "x", "times": 1 << 20})
	o.Timeout = 3 * time.Second
	job := must(l.Wait(ctx, must(l.Submit(ctx, o)), nil))
	if err := job.Runs[0].Err; err == nil || !strings.Contains(err.Message, "will not store its result") {
		t.Errorf("got %s, %v", job.Status, err)
	}
}

func TestAFullStoreRefusesNewJobsAndKeepsOldOnes(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, ""), t.Context()
	first := must(l.Run(ctx, order("echo", map[string]any{"text": "x"}), nil))
	config := must(l.broker.JetStream().Stream(ctx, "toolfab_jobs")).CachedInfo().Config
	config.MaxBytes = 20_000
	must(l.broker.Stream(ctx, config))
	if _, err := l.Submit(ctx, order("echo", map[string]any{"text": strings.Repeat("x", 19_400)})); err == nil || !strings.Contains(err.Error(), "maximum bytes") {
		t.Errorf("got %v", err)
	}
	must(l.Request(ctx, first.ID))
}

func TestArgumentsPastAWorkersLimitsAreNotStored(t *testing.T) {
	t.Parallel()
	l := newLab(t, "limits: {request: 1000, depth: 5}")
	text := func(size int) string { return `{"text":"` + strings.Repeat("x", size-len(`{"text":""}`)) + `"}` }
	for limit, args := range map[string]string{"limits.request": text(1001), "limits.depth": `{"text":[[[[[]]]]]}`} {
		o := jobs.Operator("lab", "echo", []byte(args), false)
		o.ID = jobs.NewID()
		if _, err := l.Submit(t.Context(), o); err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("past %s: %v", limit, err)
		}
		_, err := l.Get(t.Context(), o.ID)
		check(t, err, jobs.ErrUnknown)
	}
	if job := must(l.Run(t.Context(), jobs.Operator("lab", "echo", []byte(text(1000)), false), nil)); job.Status != jobs.Completed {
		t.Errorf("at the limit: %+v", job)
	}
}
