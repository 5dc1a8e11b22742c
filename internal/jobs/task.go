package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/service"
)

// NewID makes an id for [Order.ID], which nobody can guess.
func NewID() string { return newID() }

// FirstKey names a job's first call at its worker.
func FirstKey(id string) string {
	return (&record{Head: Head{ID: id}, Runs: make([]runRecord, 1)}).key(0)
}

// Outline is [Client.Get] without the replies and questions, which may be large.
func (c *Client) Outline(ctx context.Context, id string) (*Job, error) {
	r, err := c.load(ctx, id)
	if err != nil {
		return nil, err
	}
	return r.outline(), nil
}

// LastNotice returns a job's latest notice, or [ErrUnknown] if it has none.
func (c *Client) LastNotice(ctx context.Context, id string) (service.Notice, error) {
	if !validID(id) {
		return service.Notice{}, ErrUnknown
	}
	var e Event
	m, err := c.read(ctx, eventPrefix+id+".*")
	if err == nil {
		err = json.Unmarshal(m.Data, &e)
	}
	return e.Notice, err
}

// OnceHeld lists the jobs that were submitted held, whatever became of them.
func (c *Client) OnceHeld(ctx context.Context) (ids []string, err error) {
	err = c.inStream(ctx, func(ctx context.Context, _ jetstream.Stream) error {
		stream, err := c.js.Stream(ctx, streamName) // Info on the shared handle would race
		if err != nil {
			return err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(heldPrefix+"*"))
		if err != nil {
			return err
		}
		for subject := range info.State.Subjects {
			ids = append(ids, strings.TrimPrefix(subject, heldPrefix))
		}
		return nil
	})
	if errors.Is(err, ErrUnknown) {
		return nil, nil
	}
	return ids, err
}
