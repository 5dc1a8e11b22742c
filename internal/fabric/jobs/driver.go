package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// maxTries stops a job that kills its workers, or that all turn away.
	maxTries = 8
	// maxCalls stops a tool that would ask for ever.
	maxCalls = 1000
	// trustSpec is how long after its delivery a job is taken to exist.
	trustSpec = time.Second
	// overtime is how long past the deadline a worker has to report. One that
	// was first asked after the deadline may have a large result waiting.
	overtime, lateCollection = time.Second, 10 * time.Second
)

// A driver takes one run of a job from step to step.
type driver struct {
	*runner
	index int
	// unsent says that this driver assigned the worker, and has sent it
	// nothing. Only then does a message that bounces prove that it never ran.
	unsent  bool
	release func()
	// sink takes the notices of its share of the hosts, if it has one.
	sink func(service.Notice)
}

func (d *driver) drive(ctx context.Context) (err error) {
	d.release = func() {}
	countAll := func() {}
	if d.shares != nil {
		share := d.shares[d.index]
		d.sink, countAll = d.tally.Share(len(share.Hosts), d.notify(share.Worker))
	}
	defer func() { d.release() }()
	for err == nil {
		latest := d.record.Load()
		if latest.Status == Cancelled || d.index >= len(latest.Runs) { // it ended as it was released
			return ErrEnded
		}
		switch run := latest.Runs[d.index]; {
		case run.finished():
			countAll()
			if run.Instance != "" {
				d.client.registry.Forget(run.Worker, run.Instance, latest.key(d.index))
			}
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case run.Instance == "":
			err = d.assign(ctx, run)
		default:
			err = d.step(ctx, run, latest.key(d.index))
		}
	}
	return err
}

// advance changes the run, unless it has moved on from what the driver saw.
func (d *driver) advance(ctx context.Context, from runRecord, change func(*runRecord)) (applied bool, err error) {
	err = d.update(ctx, func(r *record) bool {
		run := &r.Runs[d.index]
		applied = run.Call == from.Call && run.Instance == from.Instance && !run.finished()
		if applied {
			change(run)
		}
		return applied
	})
	return applied && err == nil, err
}

func (d *driver) assign(ctx context.Context, run runRecord) error {
	name := ""
	if len(d.spec.Workers) > 0 {
		name = run.Worker
	}
	route := d.spec.route()
	if d.shares != nil && d.shares[d.index].Away != "" {
		return d.fail(ctx, run, service.CodeUnavailable, "%s", d.shares[d.index].Away)
	} else if slices.Contains(route.Away, name) && !d.hosted(name) {
		return d.fail(ctx, run, service.CodeUnavailable, "worker %s is away, so the task did not run there", name)
	}
	wait, cancel := context.WithDeadline(ctx, d.spec.Deadline)
	defer cancel()
	w, release, err := d.reserve(wait, d.spec, name, route)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && name != "" && run.Tries == 0 && !d.hosted(name):
		return d.fail(ctx, run, service.CodeTimeout, "worker %s was away until the job's timeout of %v, so the task did not run there", name, d.spec.Timeout)
	case errors.Is(err, context.DeadlineExceeded) && d.spec.Definition != "":
		return d.fail(ctx, run, service.CodeTimeout, "no worker that defines %s as the gateway did was free to take the job within its timeout of %v", d.spec.Tool, d.spec.Timeout)
	case errors.Is(err, context.DeadlineExceeded):
		return d.fail(ctx, run, service.CodeTimeout, "no worker of %s was free to take the job within its timeout of %v", d.spec.Service, d.spec.Timeout)
	case err != nil:
		return err
	case w == nil && run.Tries > 0:
		return d.fail(ctx, run, service.CodeOutcomeUnknown, "worker %s did not answer, and has not come back: outcome unknown", name)
	case w == nil:
		return d.fail(ctx, run, service.CodeUnavailable, "worker %s did not answer, so the task did not run there", name)
	}
	d.release()
	d.release = release
	// Once a job may have expired, having no record does not mean that it never ran.
	if queued := d.spec.Deadline.Add(-d.spec.Timeout); d.record.Load().revision == 0 && time.Since(queued) > time.Duration(d.maxAge.Load()) {
		return ErrUnknown
	}
	// Nor does it once the job may have been purged.
	if d.record.Load().revision == 0 && time.Since(d.delivered) > trustSpec {
		if _, err := d.client.read(ctx, specPrefix+d.spec.ID); err != nil {
			return err
		}
	}
	d.unsent, err = d.advance(ctx, run, func(run *runRecord) {
		run.Worker, run.Instance, run.Started = w.Name, w.Instance, now()
	})
	return err
}

// hosted reports whether a worker has the job's service now.
func (d *driver) hosted(name string) bool {
	return slices.Contains(registry.Names(d.client.registry.Hosts(d.spec.Service)), name)
}

func (d *driver) notify(worker string) func(service.Notice) {
	return func(n service.Notice) { d.client.storeEvent(d.spec.ID, d.events.Add(1), worker, n) }
}

// step takes one step of a run that has a worker.
func (d *driver) step(ctx context.Context, run runRecord, key string) error {
	roster := d.client.registry
	w := roster.Instance(run.Worker, run.Instance)
	late := time.Now().After(d.spec.Deadline)
	switch {
	case w == nil && d.unsent:
		return d.requeue(ctx, run, key, 0)
	case w == nil && roster.Steady() > wire.Silence:
		if d.spec.Repeatable && run.Tries < maxTries && !late {
			return d.requeue(ctx, run, key, 1)
		}
		return d.fail(ctx, run, service.CodeOutcomeUnknown, "worker %s did not answer after it was given the task, which is not run again: outcome unknown", run.Worker)
	case run.Asking && late:
		return d.fail(ctx, run, service.CodeTimeout, "nobody answered the job's question within its timeout of %v", d.spec.Timeout)
	case w == nil || run.Asking:
		return d.idle(ctx)
	}
	req, err := d.request(ctx, run)
	if err != nil {
		return err
	}
	if err := d.borrow(ctx, w, &req); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return d.conclude(ctx, run, key, registry.NewOutcome(nil, err))
	}
	return d.send(ctx, w, run, req, key)
}

// send makes a run's call, and acts on how it ends.
func (d *driver) send(ctx context.Context, w *registry.Worker, run runRecord, req service.Request, key string) error {
	reply, err := d.call(ctx, w, req, key)
	unsent := d.unsent
	d.unsent = false
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, registry.ErrNotSent) && unsent:
		return d.requeue(ctx, run, key, 0)
	case errors.Is(err, registry.ErrNotSent) || errors.Is(err, registry.ErrLost):
		return d.idle(ctx) // and ask again: the worker knows the key
	case service.TokenRefused(err) && req.Loan != nil:
		return d.retryRefused(ctx, run, key, &req)
	case registry.NotRun(err) && !run.midway() && run.Tries < maxTries:
		_ = service.Sleep(d.open, retryPause)
		return d.requeue(ctx, run, key, 1)
	case err != nil && service.AsError(err).Code == service.CodeTimeout && time.Until(d.spec.Deadline) < overtime:
		return d.fail(ctx, run, service.CodeTimeout, "worker %s did not answer within the job's timeout of %v, and was told to stop", run.Worker, d.spec.Timeout)
	}
	return d.conclude(ctx, run, key, registry.NewOutcome(reply, err))
}

func (d *driver) idle(ctx context.Context) error {
	changes, stop := service.Changes(d.changed.Watch)
	defer stop()
	select {
	case <-changes:
	case <-time.After(retryPause):
	case <-ctx.Done():
	case <-d.open.Done():
		return d.open.Err()
	}
	return nil
}

func (d *driver) call(ctx context.Context, w *registry.Worker, req service.Request, key string) (*service.Reply, error) {
	if req.Sink = d.notify(w.Name); d.shares != nil {
		req.Sink, req.Hosts = d.sink, d.shares[d.index].Hosts
	}
	wait := time.Until(d.spec.Deadline) + overtime
	if wait < overtime {
		wait = lateCollection
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return d.client.registry.CallOnce(ctx, w, &req, key, d.spec.Deadline)
}

// requeue puts a run back in line, to start from its first round.
func (d *driver) requeue(ctx context.Context, from runRecord, key string, tries int) error {
	d.release()
	d.unsent = false
	_, err := d.advance(ctx, from, func(run *runRecord) {
		*run = runRecord{Call: run.Call + 1, Tries: run.Tries + tries}
		if len(d.spec.Workers) > 0 {
			run.Worker = from.Worker
		}
	})
	if err == nil {
		d.client.registry.Forget(from.Worker, from.Instance, key)
	}
	return err
}

func (d *driver) fail(ctx context.Context, run runRecord, code int, format string, args ...any) error {
	return d.conclude(ctx, run, "", registry.Outcome{Err: service.Errorf(code, format, args...)})
}

// conclude stores the outcome of a round.
func (d *driver) conclude(ctx context.Context, from runRecord, key string, outcome registry.Outcome) error {
	d.release()
	more := outcome.Reply != nil && outcome.Reply.NeedsInput()
	if more && from.Call >= maxCalls {
		return d.fail(ctx, from, service.CodeInternal, "%s still asked for input after %d rounds", d.spec.Tool, maxCalls)
	}
	packed, err := pack(ctx, d.client, d.spec.Head, max(len(d.spec.Workers), 1), outcome)
	// Until the deadline the worker holds the result, in case room is made. It
	// does not for a user past their share, who would fill its memory instead.
	late := time.Now().After(d.spec.Deadline)
	if errors.Is(err, ErrFull) && (late || !d.spec.Operator) {
		return d.fail(ctx, from, service.CodeInternal, "%s ran on worker %s, but the broker will not store its result: %v", d.spec.Tool, from.Worker, err)
	} else if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && key != "" && late {
		return d.fail(ctx, from, service.CodeInternal, "%s ran on worker %s, but the broker will not store its result (%s): make room there", d.spec.Tool, from.Worker, refusal.Description)
	} else if err != nil {
		return err
	}
	stored, err := d.advance(ctx, from, func(run *runRecord) {
		if more {
			run.Call, run.Outcome, run.Answers, run.Asking = run.Call+1, packed, payload{}, len(outcome.Reply.Questions) > 0
		} else {
			run.finish(packed, outcome.Failed())
		}
	})
	if !stored && d.record.Load().Status == Cancelled { // before anyone saw the question
		d.client.abandon(d.alive, d.spec.ID, from, outcome.Reply)
	}
	if err == nil && more {
		d.client.registry.Forget(from.Worker, from.Instance, key)
	}
	return err
}
