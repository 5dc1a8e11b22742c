package inventory

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/condition"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/service"
)

// Rules say who may call what, with which arguments, and what may come back.
type Rules struct {
	Overrides        []Override        `yaml:"overrides"`
	Policy           []PolicyRule      `yaml:"policy"`
	RateLimits       []RateLimit       `yaml:"rate_limits"`
	Guardrails       []Guardrail       `yaml:"guardrails"`
	ResultGuardrails []ResultGuardrail `yaml:"result_guardrails"`
	// DisableBuiltinGuardrails ignores the rules that tools' authors wrote.
	DisableBuiltinGuardrails bool `yaml:"disable_builtin_guardrails"`
}

// A Scope picks the calls that a rule is about, and says what all rules share.
type Scope struct {
	ID       string `yaml:"id" inv:"filled"`
	Selector `yaml:",inline"`
	// Users and Groups hold globs. With neither, the rule is for everyone.
	Users       []string `yaml:"users" inv:"filled"`
	Groups      []string `yaml:"groups" inv:"filled"`
	When        string   `yaml:"when" inv:"filled,literal,condition"`
	Mode        string   `yaml:"mode" enum:"enforce,observe" inv:"filled"`
	Description string   `yaml:"description" inv:"literal"`

	// Condition is what When compiles to, or nil.
	Condition *condition.Condition `yaml:"-" json:"-"`
}

func (s *Scope) compile(c *condition.Compiler) (err error) {
	if s.When == "" {
		return nil
	}
	if s.Condition, err = c.Compile(s.When); err != nil {
		return fault("when", "%w", err)
	}
	return nil
}

// Observes reports whether the rule only records what it would have done.
func (s *Scope) Observes() bool { return s.Mode == "observe" }

// Reads says what the rule's condition looks at, if it has one.
func (s *Scope) Reads() condition.Reads {
	if s.Condition == nil {
		return condition.Reads{}
	}
	return s.Condition.Reads
}

// name is the rule's id, or else says where it was written.
func (s *Scope) name(kind string) string {
	if s.ID != "" {
		return s.ID
	}
	return s.At.label(kind)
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
	// Message is for a caller who is refused a tool that their list has.
	Message string `yaml:"message"`
	// Preview is laid over a held call's arguments, to show approvers a dry run.
	Preview json.RawMessage `yaml:"preview"`
}

// Name is the rule's id, or else says where it was written.
func (r *PolicyRule) Name() string { return r.name("policy") }

func (r *PolicyRule) setDefaults() { r.Action = Allow }

func (r *PolicyRule) check() error {
	switch {
	case r.Action == Approve && r.Approvers == nil:
		return fault("action", "approve needs approvers: the groups or users who may agree")
	case r.Action != Approve && r.Approvers != nil:
		return fault("approvers", "only a rule with action: approve has approvers")
	case r.Preview != nil && r.Action != Approve:
		return fault("preview", "only a rule with action: approve has a preview")
	case r.Preview != nil && (!rawjson.IsObject(r.Preview) || string(r.Preview) == "{}"):
		return fault("preview", "needs the arguments that make a dry run, as in {dry_run: true}")
	}
	return nil
}

// A RateLimit gives each caller so many calls in a period.
type RateLimit struct {
	Scope `yaml:",inline"`
	Calls int           `yaml:"calls" inv:"required,positive"`
	Per   time.Duration `yaml:"per" inv:"positive"`
}

// Name is the rule's id, or else says where it was written.
func (r *RateLimit) Name() string { return r.name("rate limit") }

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

// Name is the rule's id, or else says where it was written.
func (g *Guardrail) Name() string { return g.name("guardrail") }

func (g *Guardrail) check() (err error) {
	g.Rule, err = guardrail.CompileCall(g.Name(), service.Guardrail{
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

// Name is the rule's id, or else says where it was written.
func (g *ResultGuardrail) Name() string { return g.name("result guardrail") }

func (g *ResultGuardrail) check() (err error) {
	rule := service.ResultGuardrail{
		Type: g.Type, Match: g.Match, Limit: int(g.Limit), Keep: g.Keep, Message: g.Message, Description: g.Description,
	}
	if g.Replace != nil {
		rule.Replace = *g.Replace
	} else if g.Type == "replace" {
		return fault("replace", "is missing: give the new text in quotes, or '' to remove what matches")
	}
	g.Rule, err = guardrail.CompileResult(g.Name(), rule)
	return blameMatch(err)
}

// NamesGroups reports whether any rule depends on the caller's groups.
func (r *Rules) NamesGroups() bool {
	return slices.ContainsFunc(r.Scopes(), func(s *Scope) bool { return s.Groups != nil || s.Reads().Groups })
}

func (r *Rules) check() error {
	ids := map[string]Position{}
	for _, s := range r.Scopes() {
		if first, taken := ids[s.ID]; taken && s.ID != "" {
			return s.At.Errorf("the rule at line %d also has the id %q: give each its own", first.Line, s.ID)
		}
		ids[s.ID] = s.At
	}
	for i, o := range r.Overrides {
		for _, earlier := range r.Overrides[:i] {
			if o.Name != "" && o.Name == earlier.Name && slices.Equal(o.Service, earlier.Service) && !slices.Equal(slices.Concat(o.Task, o.Tasks), slices.Concat(earlier.Task, earlier.Tasks)) {
				return o.At.Errorf("the override at line %d gives another tool the name %q: choose another", earlier.At.Line, o.Name)
			}
		}
	}
	return nil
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
