package fabric

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// A Handle follows one job. It is safe for concurrent use.
type Handle struct {
	jobs *jobs.Client
	id   string
}

// ID names the job to [Client.Handle] and to toolfab job.
func (h *Handle) ID() string { return h.id }

// Wait returns the job's results as [Client.RunJob] does, except that the job
// goes on if the context ends.
func (h *Handle) Wait(ctx context.Context) (map[string]Result, error) {
	return results(h.jobs.Wait(ctx, h.id, nil))
}

// Cancel ends the job, and tells its workers to stop. What they did stays done.
func (h *Handle) Cancel(ctx context.Context) error { return h.jobs.Cancel(ctx, h.id) }

// An EventKind says what happened.
type EventKind string

// The kinds of event. Later releases may add more.
const (
	EventStarted  EventKind = "started" // again if the job moves to another worker
	EventProgress EventKind = "progress"
	EventLog      EventKind = "log"
	EventQuestion EventKind = "question"
	EventFinished EventKind = "finished"
)

// An Event is something that happened to a job on one worker.
type Event struct {
	Kind    EventKind
	Worker  string
	Time    time.Time
	Message string
	// Done and Total measure progress. Total is zero if it is unknown.
	Done, Total float64
	// Schema is the JSON Schema of the answer to a question.
	Schema json.RawMessage

	round int
	key   string
}

var errStopped = errors.New("stopped")

// Events yields the job's events from its start until it ends, or else one
// error. Of its progress and logs, a job stores the last thousand.
func (h *Handle) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		_, err := h.jobs.Wait(ctx, h.id, &jobs.Follower{Event: func(e jobs.Event) error {
			if !yield(newEvent(e), nil) {
				return errStopped
			}
			return nil
		}})
		if err != nil && !errors.Is(err, errStopped) {
			yield(Event{}, err)
		}
	}
}

func newEvent(e jobs.Event) Event {
	event := Event{Kind: EventKind(e.Kind), Worker: e.Worker, Time: e.Time, Message: e.Message(), round: e.Round, key: e.Key}
	switch {
	case e.Kind == jobs.Asked:
		params, _ := rawjson.Parse(e.Question.Params)
		event.Schema = params.Get("requestedSchema")
	case e.Notice.Method == service.Progress:
		event.Kind = EventProgress
		event.Done, event.Total = e.Progress()
	case e.Kind == jobs.Noticed:
		event.Kind = EventLog
	}
	return event
}

// Answer replies to an [EventQuestion] with a value that fits its Schema.
func (h *Handle) Answer(ctx context.Context, question Event, value any) error {
	content, err := wire.Verbatim(value)
	if err != nil {
		return fmt.Errorf("encoding the answer: %w", err)
	} else if !rawjson.IsObject(content) {
		return errors.New("an answer must be a map or a struct, with the fields of the question's Schema")
	}
	return h.reply(ctx, question, rawjson.Object{{Name: "action", Value: rawjson.Quote("accept")}, {Name: "content", Value: content}})
}

// Decline refuses to answer an [EventQuestion]. The task decides what follows.
func (h *Handle) Decline(ctx context.Context, question Event) error {
	return h.reply(ctx, question, rawjson.Object{{Name: "action", Value: rawjson.Quote("decline")}})
}

func (h *Handle) reply(ctx context.Context, question Event, result rawjson.Object) error {
	return h.jobs.Answer(ctx, h.id, question.Worker, question.round, rawjson.Object{{Name: question.key, Value: result.JSON()}})
}
