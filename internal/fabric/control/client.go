package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// answerTime is how long a worker has for a request other than a restart.
const answerTime = 4 * time.Second

// A Client asks the workers on a broker, and its own process.
type Client struct {
	// Workers is nil if there is no broker.
	Workers *registry.Registry
	// Local is nil in a process that hosts nothing. It is asked directly, as the
	// broker may be away. Instance is its run as a worker.
	Local    *Process
	Instance string
}

// A place is a process to ask.
type place struct {
	name   string
	worker *registry.Worker // nil for the local process
}

// places lists those that host a service, or all for "".
func (c *Client) places(svc string) (found []place) {
	var local place
	if c.Workers != nil {
		for _, w := range c.Workers.Workers() {
			_, hosts := w.Info().Services[svc]
			if w.Instance == c.Instance {
				local.name = w.Name
			} else if svc == "" || hosts && !w.Info().Draining {
				found = append(found, place{w.Name, w})
			}
		}
	}
	if c.Local != nil && (svc == "" || c.Local.Services.Get(svc) != nil) {
		found = append(found, local)
	}
	slices.SortFunc(found, func(a, b place) int { return strings.Compare(a.name, b.name) })
	return found
}

// hosts is places for a service that a person named.
func (c *Client) hosts(svc string) ([]place, error) {
	if found := c.places(svc); svc != "" && found != nil {
		return found, nil
	}
	var known []string
	if c.Workers != nil {
		known = c.Workers.Services()
	}
	return nil, fmt.Errorf("%w%s", service.NotRunning(svc), names.Hint(svc, known))
}

func ask[T any](ctx context.Context, c *Client, p place, name string, args arguments) (value T, err error) {
	if name != restart {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, answerTime, fmt.Errorf("it did not answer within %v", answerTime))
		defer cancel()
	}
	req := &service.Request{Method: wire.Control, Name: name, Args: rawjson.Marshal(args), Caller: service.Caller{Operator: true}}
	var reply *service.Reply
	if p.worker == nil {
		reply, err = c.Local.Handle(ctx, req)
	} else {
		reply, err = c.Workers.Call(ctx, p.worker, req)
	}
	switch {
	case err == nil:
		return value, json.Unmarshal(reply.Result.Get("value"), &value)
	case err.Error() == service.NotRunning("").Error():
		return value, errOldWorker
	}
	return value, err
}

var errOldWorker = errors.New("its release cannot do this: upgrade toolfab there")

// A Log is what a service has printed on one worker, redacted.
type Log struct {
	Worker string `json:"worker"`
	Text   string `json:"text"`
	// Skipped means that earlier lines are left out.
	Skipped bool `json:"skipped,omitempty"`
	// Error says why the worker could not be read.
	Error string `json:"error,omitempty"`
}

// Logs reads a service's log on each worker, from where the cursors say, and
// moves those. It is for operators and admins, as a log may quote any call.
func (c *Client) Logs(ctx context.Context, svc string, cursors map[string]journal.Cursor, redact func(svc, text string) string) ([]Log, error) {
	places, err := c.hosts(svc)
	logs, next := make([]Log, len(places)), make([]journal.Cursor, len(places))
	var reading sync.WaitGroup
	for i, p := range places {
		next[i] = cursors[p.name]
		reading.Go(func() {
			excerpt, err := ask[journal.Excerpt](ctx, c, p, readLog, arguments{Service: svc, From: next[i]})
			if err != nil {
				logs[i] = Log{Worker: p.name, Error: err.Error()}
				return
			}
			excerpt = excerpt.Redact(func(text string) string { return redact(svc, text) })
			logs[i], next[i] = Log{Worker: p.name, Text: excerpt.Text, Skipped: excerpt.Skipped}, excerpt.Next
		})
	}
	reading.Wait()
	for i, p := range places {
		cursors[p.name] = next[i]
	}
	return logs, err
}

// Restart replaces a service on one worker after another, and tells of each.
// With stopFirst, a worker stops the old one before it starts the new one.
func (c *Client) Restart(ctx context.Context, svc string, stopFirst bool, done func(worker string, err error)) error {
	places, err := c.hosts(svc)
	for _, p := range places {
		_, err := ask[bool](ctx, c, p, restart, arguments{Service: svc, StopFirst: stopFirst})
		done(p.name, err)
	}
	return err
}
