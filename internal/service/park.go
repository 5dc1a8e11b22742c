package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
)

const (
	maxParked = 4096
	// maxWait is how long a question waits if its call has no deadline.
	maxWait = 10 * time.Minute
	// Questions that come within gatherFor of the first share its round.
	gatherFor   = 20 * time.Millisecond
	maxGathered = 32
)

// Blocking is a handler that may stop to ask the caller something.
type Blocking func(ctx context.Context, req *Request, ask Ask) (*Reply, error)

// A Lot adapts code that blocks on a question, such as a Go tool or a
// session-era server, to the rounds of a [Handler]. It holds the calls that wait
// for an answer. The zero value is ready.
type Lot struct {
	mu     sync.Mutex
	parked map[string]*call
	held   map[string]int64 // how many of them each owner has
	closed bool
}

// Handle runs one round. When run asks a question, Handle returns it with a
// state, and run stays parked until a request brings the answer or the first
// round's deadline passes.
func (l *Lot) Handle(ctx context.Context, req *Request, run Blocking) (*Reply, error) {
	if req.State != "" {
		return l.resume(ctx, req)
	}
	if !req.Can(Elicit) && !req.Can(Sample) && !req.Can(ListRoots) {
		return run(ctx, req, cannotAsk)
	}
	return l.await(ctx, start(ctx, req, run))
}

// Close cancels the parked calls and waits for them to end.
func (l *Lot) Close() error {
	l.mu.Lock()
	parked := l.parked
	l.parked, l.closed = nil, true
	l.mu.Unlock()
	for _, c := range parked {
		c.expiry.Stop()
		c.cancel()
	}
	for _, c := range parked {
		<-c.done
	}
	return nil
}

func cannotAsk(context.Context, Question) (json.RawMessage, error) {
	return nil, ErrCannotAsk
}

// A call is a Blocking handler in its own goroutine.
type call struct {
	first   *Request
	round   atomic.Pointer[Request] // nil while parked
	ctx     context.Context
	cancel  context.CancelFunc
	asks    chan *question
	pending map[string]*question // by key
	expiry  *time.Timer

	done  chan struct{}
	reply *Reply
	err   error
}

type question struct {
	Question
	answer  chan json.RawMessage
	failure error // set before the answer is sent
}

func start(ctx context.Context, req *Request, run Blocking) *call {
	c := &call{first: req, asks: make(chan *question), done: make(chan struct{})}
	if deadline, ok := ctx.Deadline(); ok {
		c.ctx, c.cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline)
	} else {
		c.ctx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	}
	c.round.Store(req)
	inner := *req
	inner.Sink = func(n Notice) {
		if round := c.round.Load(); round != nil {
			round.Notify(n)
		}
	}
	go func() {
		defer close(c.done)
		defer c.cancel()
		c.reply, c.err = run(c.ctx, &inner, c.ask)
	}()
	return c
}

func (c *call) ask(ctx context.Context, q Question) (json.RawMessage, error) {
	if q.Needs(c.first.Capabilities) != nil {
		return nil, ErrCannotAsk
	}
	asked := &question{Question: q, answer: make(chan json.RawMessage, 1)}
	for asks := c.asks; ; asks = nil {
		select {
		case asks <- asked:
		case answer := <-asked.answer:
			return answer, asked.failure
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-c.ctx.Done():
			return nil, context.Cause(c.ctx)
		}
	}
}

func (l *Lot) await(ctx context.Context, c *call) (*Reply, error) {
	select {
	case <-c.done:
		return c.reply, c.err
	case first := <-c.asks:
		c.gather(first)
		return l.park(c)
	case <-ctx.Done():
		c.round.Store(nil)
		c.cancel()
		return nil, context.Cause(ctx)
	}
}

const answerKey = "answer"

// gather collects the questions that a call asks side by side.
func (c *call) gather(first *question) {
	c.pending = map[string]*question{answerKey: first}
	for enough := time.After(gatherFor); len(c.pending) < maxGathered; {
		select {
		case q := <-c.asks:
			c.pending[answerKey+strconv.Itoa(len(c.pending)+1)] = q
		case <-enough:
			return
		}
	}
}

func (l *Lot) park(c *call) (*Reply, error) {
	c.round.Store(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	owner := c.first.Caller.Owner()
	if l.closed || !limit.Fair(maxParked, int64(len(l.parked)), l.held[owner], 1) {
		c.cancel()
		return nil, Exceeded("questions", CodeOutcomeUnknown, "%s asked a question, but no more calls can wait for an answer: try again later", c.first.Name)
	}
	if l.parked == nil {
		l.parked, l.held = map[string]*call{}, map[string]int64{}
	}
	l.held[owner]++
	state, wait := rand.Text(), maxWait
	if deadline, ok := c.ctx.Deadline(); ok {
		wait = time.Until(deadline)
	}
	l.parked[state] = c
	c.expiry = time.AfterFunc(wait, func() {
		if l.take(state, c.first) != nil {
			c.cancel()
		}
	})
	reply := &Reply{State: state, Parked: true, Questions: map[string]Question{}}
	for key, q := range c.pending {
		reply.Questions[key] = q.Question
	}
	return reply, nil
}

// take removes a parked call, if req is a round of it.
func (l *Lot) take(state string, req *Request) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.parked[state]
	if c == nil || c.first.Name != req.Name || c.first.Caller.User != req.Caller.User {
		return nil
	}
	delete(l.parked, state)
	owner := c.first.Caller.Owner()
	if l.held[owner]--; l.held[owner] == 0 {
		delete(l.held, owner)
	}
	c.expiry.Stop()
	return c
}

func (l *Lot) resume(ctx context.Context, req *Request) (*Reply, error) {
	c := l.take(req.State, req)
	if c == nil {
		return nil, Errorf(CodeInvalidParams, "the question has expired or was already answered: call %s again", req.Name)
	}
	if ctx.Err() != nil || req.Answers.Get(AnswerAbandoned) != nil {
		c.cancel()
		return nil, cmp.Or(context.Cause(ctx), context.Canceled)
	}
	failure := new(Error)
	failed := json.Unmarshal(req.Answers.Get(AnswerFailed), failure) == nil
	c.round.Store(req)
	for key, q := range c.pending {
		if answer := req.Answers.Get(key); answer != nil || failed {
			if answer == nil {
				q.failure = failure
			}
			q.answer <- answer
			delete(c.pending, key)
		}
	}
	if len(c.pending) > 0 {
		return l.park(c)
	}
	return l.await(ctx, c)
}
