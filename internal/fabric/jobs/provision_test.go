package jobs_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
)

// A stream that is being made acknowledges messages before it can be looked up.
// A subscriber stands in for one, until the client looks for the stream.
func TestAJobSubmittedWhileItsStoreIsMadeCanBeFound(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, ""), t.Context()
	conn, echo := l.broker.Conn(), order("echo", map[string]string{"text": "x"})
	must(l.Run(ctx, echo, nil)) // so that no store is being made
	l.dispatcher.Close()
	check(t, must(jetstream.New(conn)).DeleteStream(ctx, "toolfab_jobs"), nil)
	unlisted := must(conn.Subscribe("toolfab.jobs.spec.*", func(m *nats.Msg) { _ = m.Respond([]byte(`{"stream":"toolfab_jobs","seq":1}`)) }))
	lookups := must(conn.SubscribeSync("$JS.API.STREAM.INFO.toolfab_jobs"))

	newcomer := jobs.NewClient(must(jetstream.New(conn)), l.Registry())
	found := make(chan error, 1)
	go func() {
		id, err := newcomer.Submit(ctx, echo)
		if err == nil {
			_, err = newcomer.Wait(ctx, id, nil)
		}
		found <- err
	}()
	must(lookups.NextMsgWithContext(ctx))
	check(t, unlisted.Unsubscribe(), nil)
	l.dispatch()
	check(t, <-found, nil)
}

func TestAJobSubmittedWhileItsStoreIsMadeMustFitIt(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, "jobs: {max_size: 1MiB}"), t.Context()
	conn := l.broker.Conn()
	must(l.Run(ctx, order("echo", map[string]string{"text": "x"}), nil)) // so that no store is being made
	l.dispatcher.Close()
	check(t, must(jetstream.New(conn)).DeleteStream(ctx, "toolfab_jobs"), nil)
	lookups := must(conn.SubscribeSync("$JS.API.STREAM.INFO.toolfab_jobs"))

	newcomer := jobs.NewClient(must(jetstream.New(conn)), l.Registry())
	refused := make(chan error, 1)
	go func() {
		_, err := newcomer.Submit(ctx, order("echo", map[string]string{"text": strings.Repeat("x", 1<<20)}))
		refused <- err
	}()
	for range 4 { // more than it makes without waiting
		must(lookups.NextMsgWithContext(ctx))
	}
	l.dispatch()
	check(t, <-refused, jobs.ErrFull)
}
