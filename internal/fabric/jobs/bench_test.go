package jobs_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

// compare reports an operation's rate against that of bare acknowledged
// JetStream publishes of the same arguments, through the same broker.
func compare(b *testing.B, dispatch bool, operation func(*jobs.Client, jobs.Order) error) {
	l := newLab(b, "")
	order := jobs.Operator("lab", "echo", []byte(`{"text":"show version"}`), false)
	must(l.Run(b.Context(), order, nil))
	if !dispatch {
		l.dispatcher.Close()
	}
	must(l.broker.Stream(b.Context(), jetstream.StreamConfig{Name: "bare", Subjects: []string{"bare"}}))
	b.ResetTimer()
	bare := testapp.Rate(b, func() error {
		_, err := l.broker.JetStream().Publish(b.Context(), "bare", order.Request.Args)
		return err
	})
	rate := testapp.Rate(b, func() error { return operation(l.Client, order) })
	b.ReportMetric(rate, "jobs/s")
	b.ReportMetric(rate/bare, "of-bare")
}

// BenchmarkSubmit leaves its jobs in the queue.
func BenchmarkSubmit(b *testing.B) {
	compare(b, false, func(c *jobs.Client, order jobs.Order) error {
		_, err := c.Submit(b.Context(), order)
		return err
	})
}

// BenchmarkRun waits for the result of each job.
func BenchmarkRun(b *testing.B) {
	compare(b, true, func(c *jobs.Client, order jobs.Order) error {
		job, err := c.Run(b.Context(), order, nil)
		if err == nil && job.Status != jobs.Completed {
			b.Errorf("a job gave %+v", job.Runs)
		}
		return err
	})
}
