package accounts

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// What a gateway asks of workers about accounts, outside any call.

const (
	tendEvery = time.Minute
	// tendPause keeps a service that changes all the time from keeping a gateway busy.
	tendPause = 200 * time.Millisecond
	// listTime lets a server start for a user.
	listTime = 2 * time.Minute
	// maxListers is how many users' credentials are tried for a list, in one round.
	maxListers = 3
)

// A hosting is one version of a service on one run of a worker.
type hosting struct {
	worker          *registry.Worker
	service, digest string
}

// tend moves secrets and lists services when they change, and each minute. It also follows the keys.
func (a *Accounts) tend() {
	var work sync.WaitGroup
	defer work.Wait()
	changes, stop := service.Changes(a.Workers.Watch)
	defer stop()
	changed := make(chan *nats.Msg, 1024)
	if sub, err := a.Store.broker.Conn().ChanQueueSubscribe(changedSubject, "gateways", changed); err == nil {
		defer sub.Unsubscribe() //nolint:errcheck // it fails only if the connection has closed
	}
	var busy sync.Map // of the hostings that are being tended
	start := func(h hosting) {
		if _, taken := busy.LoadOrStore(h, true); !taken {
			work.Go(func() {
				defer busy.Delete(h)
				a.tendHosting(h)
			})
		}
	}
	var keys []string
	seen, minutes, checks := map[hosting]bool{}, time.Tick(tendEvery), time.Tick(time.Second)
	for {
		for _, h := range a.hostings() {
			if !seen[h] {
				seen[h] = true
				start(h)
			}
		}
		if now := a.Store.inventory().Gateway.CredentialKeys; !slices.Equal(now, keys) {
			keys = now
			work.Go(a.rekey)
		}
		select {
		case m := <-changed:
			if o := new(owner); json.Unmarshal(m.Data, o) == nil {
				work.Go(func() { a.tendOwner(*o) })
			}
		case <-changes:
			_ = service.Sleep(a.life, tendPause) // which also lets the router list it
		case <-checks:
		case <-minutes:
			clear(seen)
		case <-a.life.Done():
			return
		}
	}
}

// hostings lists where the services that have accounts run.
func (a *Accounts) hostings() (all []hosting) {
	for _, name := range a.Services.Names() {
		if a.accountOf(name) != nil {
			for _, w := range a.Workers.Hosts(name) {
				all = append(all, hosting{w, name, w.Info().Services[name].Digest})
			}
		}
	}
	return all
}

func (a *Accounts) tendHosting(h hosting) {
	if !a.CanLend() {
		return
	}
	ctx, cancel := context.WithTimeout(a.life, listTime)
	defer cancel()
	a.moveSecretsOf(ctx, h.worker, h.service)
	if !a.unlisted(ctx, h.worker, h.service) {
		return
	}
	owners, _ := a.Store.owners(ctx, everyone) // the next round tries again
	owners = slices.DeleteFunc(owners, func(o owner) bool { return o.Service != h.service })
	rand.Shuffle(len(owners), func(i, j int) { owners[i], owners[j] = owners[j], owners[i] })
	tries := 0
	for _, o := range owners {
		if err := a.listAs(ctx, h.worker, o); errors.Is(err, errMissing) {
			continue
		} else if tries++; err == nil || tries == maxListers {
			return
		}
	}
}

// tendOwner lists a service for a user who has just connected, or ends the
// sessions of one who has left.
func (a *Accounts) tendOwner(o owner) {
	ctx, cancel := context.WithTimeout(a.life, listTime)
	defer cancel()
	r, err := a.Store.read(ctx, o)
	if err != nil || a.accountOf(o.Service) == nil {
		return
	}
	hosts := a.Workers.Hosts(o.Service)
	if _, has := r.Secrets[""]; !has && r.Connection == nil {
		a.Workers.CallEach(ctx, hosts, &service.Request{Method: service.ForgetUser, Service: o.Service, Caller: service.Caller{User: o.User}})
		return
	}
	for _, w := range hosts {
		if a.unlisted(ctx, w, o.Service) {
			_ = a.listAs(ctx, w, o) // it logs
		}
	}
}

func (a *Accounts) unlisted(ctx context.Context, w *registry.Worker, svc string) bool {
	catalog, err := a.Workers.Catalog(ctx, w, svc)
	return err == nil && catalog.Unlisted
}

// listAs has a worker list a service with a user's credential.
func (a *Accounts) listAs(ctx context.Context, w *registry.Worker, o owner) error {
	catalog, err := a.Workers.Catalog(ctx, w, o.Service)
	if err != nil || catalog.Account == nil {
		return err
	}
	req := &service.Request{Method: service.ListAs, Service: o.Service, Caller: service.Caller{User: o.User}}
	if req.Loan, err = a.loan(ctx, o, catalog.Account); err == nil {
		_, err = a.Workers.Call(ctx, w, req)
	}
	if service.TokenRefused(err) {
		if err = a.renew(ctx, req, catalog.Account); err == nil {
			_, err = a.Workers.Call(ctx, w, req)
		}
	}
	if err != nil && !errors.Is(err, errMissing) && a.life.Err() == nil {
		a.Log.Warn("cannot list a service as a user", "service", o.Service, "user", o.User, "error", err)
	}
	return err
}

// moveSecrets takes a service's secrets out of its workers' files.
func (a *Accounts) moveSecrets(ctx context.Context, svc string) {
	_ = a.Workers.Settled(ctx) // a gateway that has just started may not know them yet
	var work sync.WaitGroup
	defer work.Wait()
	for _, w := range a.Workers.Hosts(svc) {
		work.Go(func() { a.moveSecretsOf(ctx, w, svc) })
	}
}

// moveSecretsOf has a worker drop a secret only once the broker has it. A worker
// can supply secrets only for a service that it hosts.
func (a *Accounts) moveSecretsOf(ctx context.Context, w *registry.Worker, svc string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if catalog, err := a.Workers.Catalog(ctx, w, svc); err != nil || catalog.Account == nil || catalog.Account.Secrets == nil {
		return
	}
	filed, err := ask(ctx, a.Workers, w, svc, service.MoveSecrets, []service.FiledSecret{})
	var moved []service.FiledSecret
	for _, s := range filed {
		if s.Service = svc; s.User == "" {
			continue
		}
		if failure := a.Store.Set(ctx, s); failure != nil {
			err = failure
		} else {
			moved = append(moved, s)
		}
	}
	if moved != nil {
		// A large file takes several rounds, each of which must get this far.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_, failure := ask(ctx, a.Workers, w, svc, service.MoveSecrets, moved)
		err = errors.Join(err, failure)
		a.Log.Info("moved users' secrets from credentials.json to the broker", "service", svc, "worker", w.Name, "count", len(moved))
	}
	if err != nil && a.life.Err() == nil && w.Available() {
		a.Log.Warn("cannot move users' secrets from credentials.json to the broker", "service", svc, "worker", w.Name, "error", err)
	}
}

// describe asks a worker of a service for its OAuth client.
func (a *Accounts) describe(ctx context.Context, svc, redirectURI string) (c service.OAuthClient, err error) {
	err = service.NotRunning(svc)
	for _, w := range a.Workers.Hosts(svc) {
		if c, err = ask(ctx, a.Workers, w, svc, service.DescribeOAuth, service.OAuthClient{RedirectURI: redirectURI}); !registry.NotRun(err) {
			break
		}
	}
	c.RedirectURI = redirectURI
	return c, err
}

// ask sends a request whose arguments and result each have one member, value.
func ask[T any](ctx context.Context, workers *registry.Registry, w *registry.Worker, svc string, method service.Method, in T) (out T, err error) {
	args := rawjson.Object{{Name: "value", Value: rawjson.Marshal(in)}}
	reply, err := workers.Call(ctx, w, &service.Request{Method: method, Service: svc, Args: args.JSON()})
	if err == nil && json.Unmarshal(reply.Result.Get("value"), &out) != nil {
		err = errors.New("the worker's answer is malformed")
	}
	return out, err
}

func (a *Accounts) rekey() {
	switch changed, left, err := a.Store.rekey(a.life); {
	case a.life.Err() != nil:
	case err != nil:
		a.Log.Warn("cannot encrypt users' credentials with the first of gateway.credential_keys", "error", err)
	case changed > 0:
		a.Log.Info("encrypted users' credentials with the first of gateway.credential_keys", "count", changed, "unreadable", left)
	}
}
