package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"

	"github.com/toolfab/toolfab/internal/fabric/wire"
)

// format is the version of specs and records. It rises only for a change that an
// older release must not pass over. Any process may rewrite a job, and drops the
// fields that it does not know, so a later release adds its own under "more".
const format = 1

var errUpgrade = errors.New("upgrade toolfab")

// A spec is what was submitted.
type spec struct {
	Format int `json:"format"`
	Head
	// Workers is empty for any one.
	Workers    []string      `json:"workers,omitempty"`
	Repeatable bool          `json:"repeatable,omitempty"`
	Timeout    time.Duration `json:"timeout"`
	// Deadline is zero while the job is held.
	Deadline time.Time `json:"deadline"`
	Request  payload   `json:"request"`
	// Definition keeps the job from the workers that define its tool otherwise.
	Definition registry.Digest `json:"pin,omitempty"`
	// Begun is set for a call that became a job while it ran.
	Begun *registry.Place `json:"begun,omitempty"`
	// Split is set, in [splitFormat], once the job's hosts are divided among Workers.
	Split *split `json:"split,omitempty"`

	More json.RawMessage `json:"more,omitempty"`
}

// require holds a job to one definition of its tool. Nil changes nothing.
func (s *spec) require(t *service.Tool) {
	if t != nil {
		s.Definition, s.Repeatable = registry.DigestOf(t), t.Repeatable()
	}
}

// A record is how far a job has come.
type record struct {
	Format int `json:"format"`
	Head
	Status  Status    `json:"status"`
	Updated time.Time `json:"updated"`
	// Dispatcher names the only runner that may assign workers.
	Dispatcher string      `json:"dispatcher,omitempty"`
	Runs       []runRecord `json:"runs"`
	Split      *split      `json:"split,omitempty"`

	More json.RawMessage `json:"more,omitempty"`

	revision uint64 // zero for one that is not stored
}

type runRecord struct {
	Worker string `json:"worker,omitempty"`
	// Instance is the worker's process that may have the call.
	Instance string `json:"instance,omitempty"`
	// Call numbers the calls, each round and each new try being one.
	Call int `json:"call,omitempty"`
	// Tries counts the workers that died with it or turned it away.
	Tries int `json:"tries,omitempty"`
	// Outcome is the last round's. Until the run has finished, it has
	// questions, to which Answers respond.
	Outcome  payload   `json:"outcome"`
	Answers  payload   `json:"answers"`
	Asking   bool      `json:"asking,omitempty"`
	Failed   bool      `json:"failed,omitempty"`
	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
}

func (r runRecord) finished() bool { return !r.Finished.IsZero() }

// midway reports whether the call has already had a round.
func (r runRecord) midway() bool { return r.Outcome.JSON != nil || r.Outcome.Blob != "" }

func (r *runRecord) finish(outcome payload, failed bool) {
	r.Outcome, r.Answers, r.Asking, r.Failed, r.Finished = outcome, payload{}, false, failed, now()
}

// key names a run's current call at its worker.
func (r *record) key(run int) string { return callKey(r.ID, run, r.Runs[run].Call) }

// FirstKeys names the first call of each of a job's runs at its worker.
func FirstKeys(id string) func(run int) string {
	return func(run int) string { return callKey(id, run, 0) }
}

func callKey(id string, run, call int) string { return fmt.Sprintf("%s/%d/%d", id, run, call) }

// record is that of a job to which nothing has happened.
func (s *spec) record() *record {
	r := &record{Format: s.Format, Head: s.Head, Split: s.Split, Status: Queued, Updated: s.Created, Runs: make([]runRecord, max(len(s.Workers), 1))}
	for i, name := range s.Workers {
		r.Runs[i].Worker = name
	}
	if s.Deadline.IsZero() {
		r.Status = Held
	}
	if at := s.Begun; at != nil && s.Split != nil {
		r.Status = Running
		for i, instance := range s.Split.Instances[:min(len(s.Split.Instances), len(r.Runs))] {
			r.Runs[i].Instance, r.Runs[i].Started = instance, s.Created
		}
	} else if at != nil {
		r.Status, r.Runs[0] = Running, runRecord{Worker: at.Worker, Instance: at.Instance, Started: s.Created}
	}
	return r
}

func (r *record) clone() *record {
	c := *r
	c.Runs = slices.Clone(r.Runs)
	return &c
}

// sumUp derives the job's status from its runs.
func (r *record) sumUp() {
	some := func(test func(runRecord) bool) bool { return slices.ContainsFunc(r.Runs, test) }
	open := some(func(run runRecord) bool { return !run.finished() })
	r.Updated = now()
	switch {
	case r.Status == Cancelled:
	case !open && some(func(run runRecord) bool { return run.Failed }):
		r.Status = Failed
	case !open:
		r.Status = Completed
	case some(func(run runRecord) bool { return run.Asking }):
		r.Status = InputRequired
	case some(func(run runRecord) bool { return run.Instance != "" || run.finished() }):
		r.Status = Running
	default:
		r.Status = Queued
	}
}

func parseSpec(data []byte) (*spec, error) {
	s := new(spec)
	return s, parse(data, s, &s.Format)
}

func parseRecord(data []byte, revision uint64) (*record, error) {
	r := &record{revision: revision}
	return r, parse(data, r, &r.Format)
}

func parse[T spec | record](data []byte, into *T, version *int) error {
	err := wire.Unmarshal(data, into)
	if err != nil { // a later format may have other shapes
		var head struct{ Format int }
		_ = json.Unmarshal(data, &head)
		*version = head.Format
	}
	if *version > splitFormat {
		return fmt.Errorf("the job is stored in format %d, and this release reads format %d: %w", *version, splitFormat, errUpgrade)
	} else if err != nil {
		return fmt.Errorf("the stored job is damaged: %w", err)
	}
	return nil
}
