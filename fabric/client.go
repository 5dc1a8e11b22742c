// Package fabric runs jobs on Toolfab workers. A job is a call that the broker
// records first, so that it outlives its client and may go to several workers.
//
// A client has operator access: its jobs pass none of the gateway's guards.
package fabric

import (
	"context"
	"errors"
	"fmt"
	neturl "net/url"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// Errors to test for with [errors.Is].
var (
	// ErrUnknownJob means that a job never existed, or has expired.
	ErrUnknownJob = jobs.ErrUnknown
	// ErrCancelled comes with the results of a job that was cancelled.
	ErrCancelled = jobs.ErrCancelled
	// ErrEnded means that it is too late to answer or cancel a job.
	ErrEnded = jobs.ErrEnded
	// ErrFull means that the job store has no room for a job, or for an answer.
	ErrFull = jobs.ErrFull
	// ErrNotAsked means that a question is settled, perhaps by another client.
	ErrNotAsked = jobs.ErrNotAsked
)

// maxMessage stands above the limits that each worker sets for itself.
const maxMessage = 1 << 30

// A Client submits jobs. It is safe for concurrent use.
type Client struct {
	jobs  *jobs.Client
	owned *nats.Conn
}

// Connect dials a broker, and dials it again whenever the connection drops.
// The options give the credential, such as nats.Token or nats.UserCredentials.
// The context bounds only the first connection.
func Connect(ctx context.Context, url string, options ...nats.Option) (*Client, error) {
	conn, err := wire.Dial(ctx, url, append(wire.Persistence(), options...)...)
	if _, malformed := errors.AsType[*neturl.Error](err); malformed { // which quotes any password
		return nil, errors.New("the broker's URL must look like nats://host:4222")
	} else if errors.Is(err, nats.ErrAuthorization) {
		return nil, fmt.Errorf("the broker refused the credential: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("connecting to the broker: %w", err)
	}
	c, err := NewClient(ctx, conn)
	if err != nil {
		conn.Close()
		return nil, err
	}
	c.owned = conn
	return c, nil
}

// NewClient makes a client on a connection that stays the caller's to close.
// The context bounds only the check of its credential.
func NewClient(ctx context.Context, conn *nats.Conn) (*Client, error) {
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	return NewJetStreamClient(ctx, js)
}

// NewJetStreamClient is [NewClient] for a fabric that sets broker.domain. Give
// it the result of [jetstream.NewWithDomain].
func NewJetStreamClient(ctx context.Context, js jetstream.JetStream) (*Client, error) {
	client, err := jobs.Attach(ctx, js, maxMessage)
	if err != nil {
		return nil, err
	}
	return &Client{jobs: client}, nil
}

// Close ends the client. Its jobs go on.
func (c *Client) Close() error {
	c.jobs.Registry().Close()
	if c.owned != nil {
		c.owned.Close()
	}
	return nil
}

// RunJob runs a job and returns its results by worker. A task that fails, or a
// worker that does not answer, is a [Result] with Failed set. An error means
// that there is nothing to show: a name or an argument was wrong, no worker
// took the job in time, or the context ended, which cancels the job. Only
// [ErrCancelled] comes with results.
//
// The task is told that nobody can answer its questions: see [Client.Submit].
func (c *Client) RunJob(ctx context.Context, job Job) (map[string]Result, error) {
	order, err := job.order(false)
	if err != nil {
		return nil, err
	}
	return results(c.jobs.Run(ctx, order, &jobs.Follower{Ask: service.Decline}))
}

// Submit checks a job and stores it. From then on it will be run, whatever
// becomes of this process. If the task asks a question, the job waits for
// [Handle.Answer] until its timeout.
func (c *Client) Submit(ctx context.Context, job Job) (*Handle, error) {
	order, err := job.order(true)
	if err != nil {
		return nil, err
	}
	id, err := c.jobs.Submit(ctx, order)
	if err != nil {
		return nil, err
	}
	return c.Handle(id), nil
}

// Handle returns the handle of a job that any client submitted.
func (c *Client) Handle(id string) *Handle { return &Handle{c.jobs, id} }
