package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// Get returns a job as it is now, with its replies and questions.
func (c *Client) Get(ctx context.Context, id string) (*Job, error) {
	r, err := c.load(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.expand(ctx, r)
}

// Outline is [Client.Get] without the replies and questions, which may be large.
func (c *Client) Outline(ctx context.Context, id string) (*Job, error) {
	r, err := c.load(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.outline(), nil
}

// outline is the job without its payloads.
func (r *record) outline() *Job {
	job := &Job{Head: r.Head, Status: r.Status, Updated: r.Updated}
	for _, run := range r.Runs {
		job.Runs = append(job.Runs, Run{Worker: run.Worker, Started: run.Started, Finished: run.Finished})
	}
	return job
}

func (c *Client) expand(ctx context.Context, r *record) (job *Job, err error) {
	job = r.outline()
	for i, run := range r.Runs {
		if run.finished() {
			job.Runs[i].Outcome, err = unpack[registry.Outcome](ctx, c, run.Outcome)
		} else if run.Asking {
			job.Runs[i].Round = run.Call
			job.Runs[i].Questions, _, err = c.pending(ctx, run)
		}
		if err != nil {
			return nil, err
		}
	}
	if r.Split != nil && r.Split.Merged && (r.Status == Completed || r.Status == Failed) {
		return job, c.merge(ctx, r, job)
	}
	return job, nil
}

// pending returns a run's open questions, and the answers to the others.
func (c *Client) pending(ctx context.Context, run runRecord) (map[string]service.Question, rawjson.Object, error) {
	asked, err := unpack[registry.Outcome](ctx, c, run.Outcome)
	if err != nil || asked.Reply == nil {
		return nil, nil, err
	}
	answers, err := unpack[rawjson.Object](ctx, c, run.Answers)
	for _, answer := range answers {
		delete(asked.Reply.Questions, answer.Name)
	}
	return asked.Reply.Questions, answers, err
}

// change updates a job that has not ended, and tells its dispatcher.
func (c *Client) change(ctx context.Context, id string, change func(*record) error) (*record, error) {
	r, err := c.load(ctx, id)
	if err != nil {
		return nil, err
	}
	r, err = c.update(ctx, r, func(r *record) error {
		if r.Status.Ended() {
			return ErrEnded
		}
		return change(r)
	})
	if err == nil {
		_ = c.conn.Publish(nudgeSubject, []byte(id)) // the dispatcher also polls
	}
	return r, err
}

// Answer stores MCP results under the keys of a run's questions, ignoring other
// keys. The run goes on once all are answered. An empty worker means the first
// run, and a round of zero means the current one.
func (c *Client) Answer(ctx context.Context, id, worker string, round int, answers rawjson.Object) error {
	if err := rawjson.Check(answers.JSON(), maxDepth); err != nil {
		return fmt.Errorf("invalid answer: %w", err)
	}
	_, err := c.change(ctx, id, func(r *record) error {
		i := slices.IndexFunc(r.Runs, func(run runRecord) bool { return worker == "" || run.Worker == worker })
		if i < 0 || !r.Runs[i].Asking || (round != 0 && round != r.Runs[i].Call) {
			return ErrNotAsked
		}
		run := &r.Runs[i]
		round = run.Call // a second try must not answer a later question
		open, given, err := c.pending(ctx, *run)
		if err != nil {
			return err
		}
		before := len(given)
		for _, answer := range answers {
			if _, asked := open[answer.Name]; asked {
				given = append(given, answer)
				delete(open, answer.Name)
			}
		}
		if len(given) == before {
			return ErrNotAsked
		}
		run.Asking = len(open) > 0
		run.Answers, err = pack(ctx, c, r.Head, len(r.Runs), given)
		return err
	})
	return err
}

// Cancel ends a job, and tells its workers to stop. What they did stays done.
func (c *Client) Cancel(ctx context.Context, id string) error {
	cancelled := payload{JSON: rawjson.Marshal(registry.NewOutcome(nil, ErrCancelled))}
	var before []runRecord
	r, err := c.change(ctx, id, func(r *record) error {
		r.Status, before = Cancelled, slices.Clone(r.Runs)
		for i := range r.Runs {
			if !r.Runs[i].finished() {
				r.Runs[i].finish(cancelled, true)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.forget(r)
	var calls sync.WaitGroup
	for _, run := range before {
		if run.midway() && !run.finished() {
			calls.Go(func() {
				asked, _ := unpack[registry.Outcome](ctx, c, run.Outcome) // else it waits until the deadline
				c.abandon(ctx, id, run, asked.Reply)
			})
		}
	}
	calls.Wait()
	return nil
}

// abandon frees a call that is parked at a question, if the reply says so.
func (c *Client) abandon(ctx context.Context, id string, run runRecord, asked *service.Reply) {
	if asked == nil || !asked.Parked {
		return
	}
	req, err := c.Request(ctx, id)
	if err != nil || c.registry.Settled(ctx) != nil {
		return
	}
	if w := c.registry.Instance(run.Worker, run.Instance); w != nil {
		req.State = asked.State
		service.Abandon(ctx, func(ctx context.Context, req *service.Request) (*service.Reply, error) {
			return c.registry.Call(ctx, w, req)
		}, req)
	}
}

// forget frees the workers of a job that has ended.
func (c *Client) forget(r *record) {
	for i, run := range r.Runs {
		if run.Instance != "" {
			c.registry.Forget(run.Worker, run.Instance, r.key(i))
		}
	}
}

// Release lets a held job run. Releasing it again does nothing, and one that
// was cancelled or rejected stays so. Exact and personal are as in an [Order].
// Args, unless nil, replace those that it was submitted with.
func (c *Client) Release(ctx context.Context, id string, exact *service.Tool, args json.RawMessage, personal bool) error {
	s, err := c.loadSpec(ctx, id)
	if err != nil || !s.Deadline.IsZero() {
		return err
	}
	if r, err := c.load(ctx, id); err != nil {
		return err
	} else if r.Status.Ended() {
		// Its record would expire before a spec that was written now.
		return ErrEnded
	}
	req, err := unpack[rawjson.Object](ctx, c, s.Request)
	if err != nil {
		return err
	}
	if args != nil {
		req = req.With("args", args)
	}
	if personal {
		s.markPersonal()
	}
	if err := c.settleRoute(ctx, s, req, exact); err != nil {
		return err
	}
	// The request is written anew, since a blob expires by its own age. The quota has
	// let it in once, and must not undo an approval.
	s.Deadline = now().Add(s.Timeout)
	if s.Request, err = c.packJSON(ctx, id, 1, req.JSON()); err != nil {
		return err
	}
	// Two gateways may divide the hosts differently, so only the first release counts.
	if err := c.enqueue(ctx, specPrefix, s, jetstream.WithExpectLastSequencePerSubject(0)); !overtaken(err) {
		return err
	}
	return nil
}

// settleRoute fits a held job to the sites of the moment of its release.
func (c *Client) settleRoute(ctx context.Context, s *spec, stored rawjson.Object, exact *service.Tool) error {
	req := &service.Request{Args: stored.Get("args")}
	if names := stored.Get("hosts"); names != nil {
		if err := cmp.Or(json.Unmarshal(names, &req.Hosts), c.registry.Settled(ctx)); err != nil {
			return err
		}
	} else if allowed := s.route().Allowed; len(allowed) == 1 {
		s.Workers = allowed // which a dispatcher of an earlier release heeds too
	}
	if req.Hosts == nil && exact == nil {
		return nil
	}
	sites := c.registry.Sites(ctx, s.Service).Among(s.route().Allowed)
	s.require(c.narrow(sites, exact, req.Args))
	if req.Hosts == nil {
		return nil
	}
	return c.divide(ctx, s, req, sites.Defining(exact), nil)
}

// Reject ends a held job with the given reply or error, and never runs it.
func (c *Client) Reject(ctx context.Context, id string, reply *service.Reply, failure error) error {
	outcome := registry.NewOutcome(reply, failure)
	_, err := c.change(ctx, id, func(r *record) error {
		if r.Status != Held {
			return errors.New("the job was already released")
		}
		packed, err := pack(ctx, c, r.Head, len(r.Runs), outcome)
		for i := range r.Runs {
			r.Runs[i].finish(packed, outcome.Failed())
		}
		return err
	})
	return err
}

// Request returns what a job was submitted with.
func (c *Client) Request(ctx context.Context, id string) (service.Request, error) {
	s, err := c.loadSpec(ctx, id)
	if err != nil {
		return service.Request{}, err
	}
	return unpack[service.Request](ctx, c, s.Request)
}

// OnChange tells of each job that is cancelled, answered or rejected, by any process.
func (c *Client) OnChange(changed func(id string)) (*nats.Subscription, error) {
	return c.conn.Subscribe(nudgeSubject, func(m *nats.Msg) { changed(string(m.Data)) })
}
