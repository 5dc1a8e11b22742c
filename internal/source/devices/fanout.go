package devices

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A target is one host in one call.
type target struct {
	*inventory.Device
	platform *platform
	// meter counts its output.
	meter  func(n int) error
	result rawjson.Object
}

func (t *target) set(name string, value json.RawMessage) { t.result = t.result.With(name, value) }

// scrubber removes the host's own credentials. A short one, such as "cisco", is
// also a word in ordinary output, so it goes only where a configuration has it.
func (t *target) scrubber() secret.Scrubber {
	const shortest = 8
	var forms []string
	for _, credential := range []string{t.SSH.Password, t.SSH.EnableSecret, t.SSH.Passphrase} {
		if forms = append(forms, credential); credential != "" && len(credential) < shortest {
			for _, keyword := range []string{"password ", "password 0 ", "secret ", "secret 0 "} {
				forms = append(forms, keyword+credential)
			}
		}
	}
	return secret.NewScrubber(secret.Hidden, shortest, forms...)
}

var errNoSuchHost = errors.New("this worker does not have that host")

// A fanout is one call, on all its hosts at once.
type fanout struct {
	req *service.Request
	// budget is how much all the hosts together may print.
	budget int

	mu      sync.Mutex
	printed int
	results map[string]rawjson.Object
}

// onEach runs work for each of the named hosts. A failure costs only its host.
func (s *Service) onEach(ctx context.Context, req *service.Request, st *site, names []string, work func(context.Context, *target) error) (*service.Reply, error) {
	// A result holds the output twice, once with escapes.
	f := &fanout{req: req, budget: s.maxResult / 3, results: make(map[string]rawjson.Object, len(names))}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	working, cancel := aheadOf(ctx)
	defer cancel()
	var hosts sync.WaitGroup
	for _, name := range names {
		hosts.Go(func() {
			result := service.HostFailed(errNoSuchHost.Error())
			if device := st.byName[name]; device != nil {
				result = f.visit(working, &target{Device: device}, s.platforms, work)
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			f.results[name] = result
			req.Notify(service.NewProgress(float64(len(f.results)), float64(len(names)), name))
		})
	}
	hosts.Wait()
	return req.AwaitRoom(ctx, service.ByHost(f.results))
}

// aheadOf ends a little before a call must, so that one slow host does not lose the results of the rest.
func aheadOf(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	margin := min(time.Until(deadline)/5, 2*time.Second)
	return context.WithDeadlineCause(ctx, deadline.Add(-margin), errors.New("the call ran out of time (the service's timeout, or limits.call_time)"))
}

func (f *fanout) visit(ctx context.Context, t *target, platforms platformTable, work func(context.Context, *target) error) rawjson.Object {
	t.meter, t.result = f.newMeter(), rawjson.Object{}
	var err error
	if t.platform, err = platforms.find(t.SSH.Platform); err != nil {
		err = fmt.Errorf("%v: %w", t.At, err)
	} else {
		err = work(ctx, t)
	}
	if err != nil {
		t.set(service.HostError, rawjson.Quote(err.Error()))
	}
	return t.scrubber().Object(t.result)
}

// newMeter counts one host's output against the call's budget. A host may take
// half, and one that fails gives its share back.
func (f *fanout) newMeter() func(int) error {
	own := 0
	return func(n int) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		own, f.printed = own+n, f.printed+n
		err := f.req.Memory.Cover(f.printed)
		if own > f.budget/2 || f.printed > f.budget {
			err = errors.New("the output is too large (limits.result): ask for less, or of fewer hosts")
		}
		if err != nil {
			f.printed -= own
		}
		return err
	}
}
