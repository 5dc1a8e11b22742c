package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A job stores its latest notices, if they are not too large.
const (
	maxEvents    = 1000
	maxEventSize = 64 << 10
)

// An EventKind says what happened.
type EventKind string

// The kinds of event. Only notices are stored: the rest are read off the record.
const (
	Started  EventKind = "started"
	Noticed  EventKind = "notice"
	Asked    EventKind = "question"
	Finished EventKind = "finished"
)

// An Event is something that happened to a run.
type Event struct {
	Kind   EventKind      `json:"kind"`
	Worker string         `json:"worker"`
	Time   time.Time      `json:"time"`
	Notice service.Notice `json:"notice,omitzero"`
	// A question is answered under its Round and Key.
	Round    int              `json:"-"`
	Key      string           `json:"-"`
	Question service.Question `json:"-"`
}

// Message is the text of a notice or a question.
func (e Event) Message() string {
	params := e.Notice.Params
	if e.Kind == Asked {
		params, _ = rawjson.Parse(e.Question.Params)
	}
	if data := params.Get("data"); data != nil {
		if text, ok := rawjson.Unquote(data); ok {
			return text
		}
		return string(data)
	}
	return params.Text("message")
}

// Progress is that of a progress notice. A total of zero is unknown.
func (e Event) Progress() (done, total float64) {
	done, _ = strconv.ParseFloat(string(e.Notice.Params.Get("progress")), 64)
	total, _ = strconv.ParseFloat(string(e.Notice.Params.Get("total")), 64)
	return done, total
}

// A Follower takes a job's events in order, from its start. Both may be nil.
type Follower struct {
	// Event ends the wait if it returns an error.
	Event func(Event) error
	// Ask answers the job's questions.
	Ask service.Ask
}

// storeEvent does not wait for the broker: the record that follows does.
func (c *Client) storeEvent(id string, number int64, worker string, n service.Notice) {
	data := rawjson.Marshal(Event{Kind: Noticed, Worker: worker, Time: now(), Notice: n})
	if len(data) <= maxEventSize && c.quota.takeSpare(int64(len(data))) {
		_ = c.conn.Publish(eventPrefix+id+"."+strconv.FormatInt(number%maxEvents, 10), data)
	}
}

// lastEventNumber is where a dispatcher that takes over goes on from, since a
// number that is used again replaces its event.
func (c *Client) lastEventNumber(ctx context.Context, id string) (int64, error) {
	m, err := c.read(ctx, eventPrefix+id+".*")
	if errors.Is(err, ErrUnknown) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	number, _ := strconv.ParseInt(strings.TrimPrefix(m.Subject, eventPrefix+id+"."), 10, 64)
	return number, nil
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
