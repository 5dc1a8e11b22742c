package node

import (
	"log/slog"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/inventory"
)

// logGuardChanges says what a reload changed in the guards. It gives keys and
// the places of rules, and no values, which may be secret.
func logGuardChanges(log *slog.Logger, old, next *inventory.Gateway) {
	c := guardChanges{log}
	rules(c, "overrides", old.Tools.Overrides, next.Tools.Overrides, func(r inventory.Override) inventory.Position { return r.At })
	rules(c, "policy", old.Tools.Policy, next.Tools.Policy, func(r inventory.PolicyRule) inventory.Position { return r.At })
	rules(c, "rate_limits", old.Tools.RateLimits, next.Tools.RateLimits, func(r inventory.RateLimit) inventory.Position { return r.At })
	rules(c, "guardrails", old.Tools.Guardrails, next.Tools.Guardrails, func(r inventory.Guardrail) inventory.Position { return r.At })
	rules(c, "result_guardrails", old.Tools.ResultGuardrails, next.Tools.ResultGuardrails, func(r inventory.ResultGuardrail) inventory.Position { return r.At })
	setting(c, "tools.disable_builtin_guardrails", old.Tools.DisableBuiltinGuardrails, next.Tools.DisableBuiltinGuardrails)
	setting(c, "auth.tokens", old.Auth.Tokens, next.Auth.Tokens)
	setting(c, "auth.sso", old.Auth.SSO, next.Auth.SSO)
	setting(c, "auth.oidc", old.Auth.OIDC, next.Auth.OIDC)
	setting(c, "auth.admins", old.Auth.Admins, next.Auth.Admins)
	setting(c, "auth.metrics_token", old.Auth.MetricsToken, next.Auth.MetricsToken)
	setting(c, "auth.allow_anonymous", old.Auth.AllowAnonymous, next.Auth.AllowAnonymous)
	setting(c, "approval", old.Approval, next.Approval)
	setting(c, "audit", old.Audit, next.Audit)
}

type guardChanges struct{ log *slog.Logger }

func (c guardChanges) note(key string, details ...any) {
	c.log.With("key", "gateway."+key).Warn("the reload changed the guards", details...)
}

// written is a value as the file would have it, without its position or compiled form.
func written[T any](value T) string {
	text, _ := yaml.Marshal(value) // it was read from YAML
	return string(text)
}

func setting[T any](c guardChanges, key string, old, next T) {
	if written(old) != written(next) {
		c.note(key)
	}
}

// rules counts an edited rule as removed from its old line and added at its new one.
func rules[Rule any](c guardChanges, key string, old, next []Rule, at func(Rule) inventory.Position) {
	texts := func(list []Rule) (all []string) {
		for _, rule := range list {
			all = append(all, written(rule))
		}
		return all
	}
	missing := func(list []Rule, own, other []string) (places []string) {
		counts := map[string]int{}
		for _, text := range other {
			counts[text]++
		}
		for i, text := range own {
			if counts[text]--; counts[text] < 0 {
				places = append(places, at(list[i]).String())
			}
		}
		return places
	}
	before, after := texts(old), texts(next)
	switch removed, added := missing(old, before, after), missing(next, after, before); {
	case removed != nil || added != nil:
		c.note("tools."+key, "removed", removed, "added", added)
	case !slices.Equal(before, after):
		c.note("tools."+key, "reordered", true)
	}
}
