package guard

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/service"
)

// Redact filters text of a service that belongs to no call, such as its last
// error. That may quote any call, so each result guardrail and fixed secret
// of the service applies, whichever tools and callers it names.
func (r *Rules) Redact(svc, text string) string {
	if text == "" {
		return ""
	}
	concerns := func(services []string) bool { return services == nil || names.MatchAny(services, svc) }
	fixed := slices.Clone(r.inventory.Secrets)
	for _, o := range r.Overrides {
		for _, arg := range o.Args {
			if arg.Secret && concerns(o.Service) {
				fixed = append(fixed, textOf(arg.Value))
			}
		}
	}
	text = secret.NewScrubber(secret.Hidden, secret.ShortestCredential, fixed...).Text(text)
	var rules []*guardrail.ResultRule
	for i := range r.ResultGuardrails {
		if g := &r.ResultGuardrails[i]; !g.Observes() && concerns(g.Service) {
			rules = append(rules, g.Rule)
		}
	}
	return guardrail.RedactText(rules, text)
}

// Stderr is the way to read a catalog's Stderr: it redacts the text, and only
// then cuts it to its last lines. They are for operators and admins.
func (r *Rules) Stderr(svc string, catalog *service.Catalog) string {
	return proc.LastLines(r.Redact(svc, catalog.Stderr))
}

// LogFailedStarts logs what a service printed as it failed to start, until stop.
// What a server prints once it has served calls may hold their arguments, and
// is not logged.
func (g *Guard) LogFailedStarts() (stop func()) {
	changes, stopWatching := service.Changes(g.config.Services.Watch)
	ctx, cancel := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	follower.Go(func() {
		logged := g.logFailedStarts(nil)
		for ctx.Err() == nil {
			select {
			case <-changes:
			case <-ctx.Done(): // a short-lived gateway still says why
			}
			logged = g.logFailedStarts(logged)
		}
	})
	return func() {
		stopWatching()
		cancel()
		follower.Wait()
	}
}

// logFailedStarts takes and returns the error of each service that it has logged.
func (g *Guard) logFailedStarts(before map[string]string) map[string]string {
	now := map[string]string{}
	for _, name := range g.config.Services.Names() {
		if _, catalog := g.lookUp(name); catalog.State == service.Down && catalog.Stderr != "" {
			if now[name] = catalog.Error; before[name] != catalog.Error {
				g.config.Log.Warn("the service printed this as it failed to start", "service", name, "error", strings.TrimSpace(g.Current().Stderr(name, catalog)))
			}
		}
	}
	return now
}
