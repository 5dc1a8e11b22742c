package inventory

import (
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/service"
)

// Rules say who may call what, with which arguments, and what may come back.
type Rules struct {
	Policy           []PolicyRule      `yaml:"policy"`
	RateLimits       []RateLimit       `yaml:"rate_limits"`
	Guardrails       []Guardrail       `yaml:"guardrails"`
	ResultGuardrails []ResultGuardrail `yaml:"result_guardrails"`
	// DisableBuiltinGuardrails ignores the rules that tools' authors wrote.
	DisableBuiltinGuardrails bool `yaml:"disable_builtin_guardrails"`
}

// A Scope picks the calls that a rule is about. Each list holds globs, and an
// absent one matches everything.
type Scope struct {
	At      Position `yaml:"-"`
	Service []string `yaml:"service" inv:"filled"`
	// Task and Tasks mean the same: NorFab spells the key by the kind of rule.
	Task        []string `yaml:"task" inv:"filled"`
	Tasks       []string `yaml:"tasks" inv:"filled"`
	Users       []string `yaml:"users" inv:"filled"`
	Groups      []string `yaml:"groups" inv:"filled"`
	Description string   `yaml:"description" inv:"literal"`
}

// Covers reports whether the scope holds something that goes by any of the names.
func (s *Scope) Covers(svc string, aliases ...string) bool {
	if s.Service != nil && !names.MatchAny(s.Service, svc) {
		return false
	}
	return s.Task == nil && s.Tasks == nil ||
		slices.ContainsFunc(aliases, func(name string) bool { return names.MatchAny(s.Task, name) || names.MatchAny(s.Tasks, name) })
}

// ForAll reports whether the scope is the same for every caller.
func (s *Scope) ForAll() bool { return s.Users == nil && s.Groups == nil }

// Includes reports whether a caller is one of the users, or in one of the groups.
func (s *Scope) Includes(c service.Caller) bool { return s.ForAll() || Among(c, s.Users, s.Groups) }

// Among reports whether a signed-in caller matches one of the users or groups.
func Among(c service.Caller, users, groups []string) bool {
	return c.User != "" && (names.MatchAny(users, c.User) || slices.ContainsFunc(c.Groups, func(g string) bool { return names.MatchAny(groups, g) }))
}

// The actions of a policy rule.
const (
	Allow   = "allow"
	Reject  = "reject"
	Approve = "approve"
)

// A PolicyRule decides the calls in its scope, unless an earlier one did.
type PolicyRule struct {
	Scope  `yaml:",inline"`
	Action string `yaml:"action" enum:"allow,reject,approve" inv:"filled"`
	// Approvers are groups or users.
	Approvers []string `yaml:"approvers" inv:"filled"`
}

// Name says where the rule was written.
func (r *PolicyRule) Name() string { return r.At.label("policy") }

func (r *PolicyRule) setDefaults() { r.Action = Allow }

func (r *PolicyRule) check() error {
	switch {
	case r.Action == Approve && r.Approvers == nil:
		return fault("action", "approve needs approvers: the groups or users who may agree")
	case r.Action != Approve && r.Approvers != nil:
		return fault("approvers", "only a rule with action: approve has approvers")
	}
	return nil
}

// A RateLimit gives each caller so many calls in a period.
type RateLimit struct {
	Scope `yaml:",inline"`
	Calls int           `yaml:"calls" inv:"required,positive"`
	Per   time.Duration `yaml:"per" inv:"positive"`
}

// Name says where the rule was written.
func (r *RateLimit) Name() string { return r.At.label("rate limit") }

func (r *RateLimit) setDefaults() { r.Per = time.Minute }

// A Guardrail rejects the calls in its scope by their arguments.
type Guardrail struct {
	Scope   `yaml:",inline"`
	Field   string   `yaml:"field" inv:"required"`
	Type    string   `yaml:"type" enum:"contains,equals,regex" inv:"required"`
	Match   []string `yaml:"match" inv:"required,literal"`
	Allow   bool     `yaml:"allow"`
	Message string   `yaml:"message"`

	// Rule is what the keys compile to.
	Rule *guardrail.CallRule `yaml:"-"`
}

func (g *Guardrail) check() (err error) {
	g.Rule, err = guardrail.CompileCall(g.At.label("guardrail"), service.Guardrail{
		Field: g.Field, Type: g.Type, Match: g.Match, Allow: g.Allow, Message: g.Message, Description: g.Description,
	})
	return blameMatch(err)
}

// A ResultGuardrail limits, rewrites or withholds what the calls in its scope deliver.
type ResultGuardrail struct {
	Scope   `yaml:",inline"`
	Type    string   `yaml:"type" enum:"limit,replace,regex" inv:"required"`
	Match   []string `yaml:"match" inv:"literal"`
	Replace *string  `yaml:"replace" inv:"literal"`
	Limit   Size     `yaml:"limit"`
	Keep    bool     `yaml:"keep"`
	Message string   `yaml:"message"`

	// Rule is what the keys compile to.
	Rule *guardrail.ResultRule `yaml:"-"`
}

func (g *ResultGuardrail) check() (err error) {
	rule := service.ResultGuardrail{
		Type: g.Type, Match: g.Match, Limit: int(g.Limit), Keep: g.Keep, Message: g.Message, Description: g.Description,
	}
	if g.Replace != nil {
		rule.Replace = *g.Replace
	} else if g.Type == "replace" {
		return fault("replace", "is missing: give the new text in quotes, or '' to remove what matches")
	}
	g.Rule, err = guardrail.CompileResult(g.At.label("result guardrail"), rule)
	return blameMatch(err)
}

// NamesGroups reports whether any rule depends on the caller's groups.
func (r *Rules) NamesGroups() bool {
	return slices.ContainsFunc(r.Scopes(), func(s *Scope) bool { return s.Groups != nil })
}

// Scopes lists the scope of every rule.
func (r *Rules) Scopes() []*Scope {
	var scopes []*Scope
	for i := range r.Policy {
		scopes = append(scopes, &r.Policy[i].Scope)
	}
	for i := range r.RateLimits {
		scopes = append(scopes, &r.RateLimits[i].Scope)
	}
	for i := range r.Guardrails {
		scopes = append(scopes, &r.Guardrails[i].Scope)
	}
	for i := range r.ResultGuardrails {
		scopes = append(scopes, &r.ResultGuardrails[i].Scope)
	}
	return scopes
}
