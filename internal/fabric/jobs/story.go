package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A story is what one follower has been told.
type story struct {
	*Follower
	client *Client
	runs   []runRecord
	read   uint64 // the last stored event
}

func (s *story) tell(ctx context.Context, r *record) error {
	before := s.runs
	if s.runs = r.Runs; before == nil {
		before = make([]runRecord, len(r.Runs))
	}
	for i, run := range r.Runs {
		if !run.Started.IsZero() && !run.Started.Equal(before[i].Started) {
			if err := s.emit(Event{Kind: Started, Worker: run.Worker, Time: run.Started}); err != nil {
				return err
			}
		}
	}
	err := s.tellNotices(ctx, r)
	for i, run := range r.Runs {
		switch {
		case err != nil:
		case run.Asking && (!before[i].Asking || before[i].Call != run.Call):
			err = s.tellQuestions(ctx, r, run)
		case run.finished() && !before[i].finished():
			err = s.emit(Event{Kind: Finished, Worker: run.Worker, Time: run.Finished})
		}
	}
	return err
}

func (s *story) emit(e Event) error {
	if s.Event == nil {
		return nil
	}
	return s.Event(e)
}

func (s *story) tellNotices(ctx context.Context, r *record) error {
	for s.Event != nil {
		var m *jetstream.RawStreamMsg
		err := s.client.inStream(ctx, func(ctx context.Context, stream jetstream.Stream) (err error) {
			m, err = stream.GetMsg(ctx, s.read+1, jetstream.WithGetMsgSubject(eventPrefix+r.ID+".*"))
			return err
		})
		if errors.Is(err, ErrUnknown) {
			break
		}
		var e Event
		if err == nil {
			err = json.Unmarshal(m.Data, &e)
		}
		if err != nil {
			return err
		}
		started := slices.ContainsFunc(r.Runs, func(run runRecord) bool { return run.Worker == e.Worker && run.Instance != "" })
		if !started && !r.Status.Ended() && e.Time.After(r.Updated) {
			break // the start comes first, with the next record
		}
		s.read = m.Sequence
		if err := s.Event(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) tellQuestions(ctx context.Context, r *record, run runRecord) error {
	questions, _, err := s.client.pending(ctx, run)
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(questions)) {
		err := s.emit(Event{Kind: Asked, Worker: run.Worker, Time: r.Updated, Round: run.Call, Key: key, Question: questions[key]})
		if err == nil && s.Ask != nil {
			var answer json.RawMessage
			if answer, err = s.Ask(ctx, questions[key]); err == nil {
				err = s.client.Answer(ctx, r.ID, run.Worker, run.Call, rawjson.Object{{Name: key, Value: answer}})
			}
		}
		// Someone else may have been quicker.
		if err != nil && !errors.Is(err, ErrNotAsked) && !errors.Is(err, ErrEnded) {
			return err
		}
	}
	return nil
}
