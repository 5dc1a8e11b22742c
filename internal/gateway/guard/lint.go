package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A Finding is a fault, or a warning if it may not be one.
type Finding struct {
	Warning bool
	Message string
}

type linter struct {
	inv      *inventory.Inventory
	rules    *Rules
	offers   map[string][]lintOffer // by service, for those that are ready
	services []string
	findings []Finding
}

// Lint checks an inventory's rules, and those of the tools' authors.
func Lint(inv *inventory.Inventory, services service.Directory) []Finding {
	l := &linter{inv: inv, rules: NewRules(inv, nil), offers: map[string][]lintOffer{}, services: services.Names()}
	for _, name := range l.services {
		s := services.Get(name)
		if s == nil {
			continue // it has just left
		}
		if catalog := s.Catalog(); catalog.Listed() {
			l.offers[name] = l.offersOf(name, catalog)
			l.overridden(name, catalog)
			l.authors(name, catalog)
		}
	}
	rules := &inv.Gateway.Tools
	for _, scope := range rules.Scopes() {
		l.scope(scope)
	}
	for i := range rules.Overrides {
		l.override(&rules.Overrides[i])
	}
	settings := &inv.Gateway
	for _, s := range slices.Concat(settings.Pinned, settings.Tasks.Forbidden, settings.Tasks.Required, settings.Tasks.Optional) {
		l.selector(&s, "selector")
	}
	l.toolsets()
	for i := range rules.Guardrails {
		l.field(&rules.Guardrails[i])
	}
	for i := range rules.Policy {
		l.shadow(rules.Policy[:i], &rules.Policy[i])
		l.preview(rules.Policy[:i], &rules.Policy[i])
	}
	return l.findings
}

func (l *linter) add(warning bool, at inventory.Position, format string, args ...any) {
	l.findings = append(l.findings, Finding{warning, at.Errorf(format, args...).Error()})
}

func (l *linter) authors(svc string, catalog *service.Catalog) {
	for _, t := range catalog.Tools {
		if _, _, err := AuthorRules(t); err != nil && !l.inv.Gateway.Tools.DisableBuiltinGuardrails {
			l.findings = append(l.findings, Finding{Message: fmt.Sprintf("%s of %s cannot be called: %v", t.Name, svc, err)})
		}
	}
}

// unsure reports whether a scope may cover a service that could not be seen.
func (l *linter) unsure(s *inventory.Selector) bool {
	covers := func(name string) bool { return s.Service == nil || names.MatchAny(s.Service, name) }
	if slices.ContainsFunc(l.services, func(name string) bool { return l.offers[name] == nil && covers(name) }) {
		return true
	}
	hasWorkers := l.inv.Broker.Listen != "" || len(l.inv.Broker.URL) > 0
	return hasWorkers && (s.Service == nil || slices.ContainsFunc(s.Service, func(name string) bool { return l.offers[name] == nil }))
}

// dead reports a part of a rule that matches nothing.
func (l *linter) dead(s *inventory.Selector, format string, args ...any) {
	if l.unsure(s) {
		l.add(true, s.At, "%s (it may be for a service that is out of reach)", fmt.Sprintf(format, args...))
	} else {
		l.add(false, s.At, format, args...)
	}
}

func (l *linter) covered(s *inventory.Selector) []lintOffer {
	var covered []lintOffer
	for _, name := range l.services {
		for _, o := range l.offers[name] {
			if o.in(s) {
				covered = append(covered, o)
			}
		}
	}
	return covered
}

func (l *linter) scope(s *inventory.Scope) {
	if !s.ForAll() && !l.inv.Gateway.Auth.Enabled() {
		l.add(false, s.At, "the rule names users or groups, and so matches nobody until gateway.auth turns on sign-in")
	}
	l.selector(&s.Selector, "rule")
	covered := l.covered(&s.Selector)
	for _, field := range s.Reads().Fields {
		if !anyDeclares(covered, field) {
			l.dead(&s.Selector, "the condition reads args.%s, which is no argument of what the rule covers%s", field, names.Hint(field, argumentsOf(covered)))
		}
	}
	for _, path := range s.Reads().Nested {
		l.nested(s, covered, path)
	}
	l.twins(s, covered)
}

// nested warns of a key that an argument's schema does not list. It may still be allowed.
func (l *linter) nested(s *inventory.Scope, covered []lintOffer, path []string) {
	above, key := path[:len(path)-1], path[len(path)-1]
	var known []string
	for _, o := range covered {
		parent := schema.NewOutline(o.schema)
		for _, step := range above {
			parent = parent.Property(step)
		}
		known = append(known, parent.Names()...)
	}
	if known != nil && !slices.Contains(known, key) {
		slices.Sort(known)
		l.add(true, s.At, "the condition reads args.%s, which no schema declares%s", strings.Join(path, "."), names.Hint(key, slices.Compact(known)))
	}
}

// twins warns of each tool in which a condition overlooks a renamed parameter.
func (l *linter) twins(s *inventory.Scope, covered []lintOffer) {
	if s.Reads().Fields == nil {
		return
	}
	for _, o := range covered {
		for _, t := range twinsOf(schema.NewOutline(o.schema)) {
			if t.overlookedBy(s.Reads().Fields) {
				l.add(true, s.At, "%s of %s also has %s, so the rule refuses calls in which that differs from %s: read args.?%[3]s in the condition too", o.Names[0], o.Service, t.name, t.of)
			}
		}
	}
}

// anyDeclares also holds if nothing is covered, or if a tool says nothing of its arguments.
func anyDeclares(covered []lintOffer, field string) bool {
	return len(covered) == 0 || slices.ContainsFunc(covered, func(o lintOffer) bool {
		input := schema.NewOutline(o.schema)
		return input.Declares(field) || input.Keyword("properties") == nil && o.Service != inventory.BuiltinService
	})
}

func argumentsOf(covered []lintOffer) []string {
	var all []string
	for _, o := range covered {
		all = append(all, schema.NewOutline(o.schema).Names()...)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// override finds what matches nothing. Any override is for tools alone.
func (l *linter) override(o *inventory.Override) {
	s := o.Selector()
	before := len(l.findings)
	l.selector(s, "override")
	tools := slices.DeleteFunc(l.covered(s), func(offer lintOffer) bool { return offer.Tool == nil || offer.Tool.Name != offer.Names[0] })
	if len(tools) == 0 {
		if len(l.findings) == before {
			l.dead(s, "the override matches no tool")
		}
		return
	}
	arguments := argumentsOf(tools)
	for _, name := range slices.Sorted(maps.Keys(o.Args)) {
		if !slices.Contains(arguments, name) {
			l.dead(s, "the override's argument %q is not one of its tools'%s", name, names.Hint(name, arguments))
		}
	}
}

// overridden finds the overrides that do not fit a service's tools.
func (l *linter) overridden(svc string, catalog *service.Catalog) {
	if len(l.rules.Overrides) == 0 {
		return
	}
	var shown []*service.Tool
	for _, t := range catalog.Tools {
		if facts := l.rules.facts(svc, catalog, t); !t.Private {
			shown = append(shown, facts.shown)
			for _, fault := range facts.faults {
				l.findings = append(l.findings, Finding{Message: fault.Error()})
			}
		}
	}
	clashes := service.Clashes(shown)
	for _, t := range shown {
		if clashes[t] != nil {
			l.findings = append(l.findings, Finding{Message: fmt.Sprintf("%s of %s is not published: %v", t.Name, svc, clashes[t])})
		}
	}
}

// selector reports each part of a selector that matches nothing. what is the kind of thing that it belongs to.
func (l *linter) selector(s *inventory.Selector, what string) {
	before := len(l.findings)
	for _, pattern := range s.Service {
		if !slices.ContainsFunc(l.services, func(name string) bool { return names.Match(pattern, name) }) {
			l.dead(s, "the %s's service %q matches no service%s", what, pattern, names.Hint(pattern, l.services))
			return
		}
	}
	for _, pattern := range slices.Concat(s.Task, s.Tasks) {
		if pattern == "*" || len(l.covered(&inventory.Selector{Service: s.Service, Task: []string{pattern}})) > 0 {
			continue
		}
		own := (&inventory.Selector{Service: s.Service, Task: []string{pattern}}).Names(inventory.BuiltinService, "search_tools", "read_result", service.RunScript)
		if own && l.isRateLimit(s) {
			continue
		}
		hint := taskHint(pattern, l.covered(&inventory.Selector{Service: s.Service}))
		if own {
			hint = ": only rate limits apply to that tool of the gateway's own"
		}
		l.dead(s, "the %s's task %q matches no tool, prompt or resource%s", what, pattern, hint)
	}
	if (s.Tags != nil || s.Hints != nil) && len(l.findings) == before && len(l.covered(s)) == 0 {
		l.dead(s, "the %s's tags and hints fit none of the tools that it names", what)
	}
}

// taskHint is for a pattern that matches none of the offers.
func taskHint(pattern string, offers []lintOffer) string {
	if strings.Contains(pattern, "__task_") {
		return ": rules take a task's own name, not its published one"
	}
	var known []string
	for _, o := range offers {
		if o.Tool != nil && o.Tool.ShownName() == pattern {
			return ": rules know that tool by its own name, " + o.Tool.Name
		}
		known = append(known, o.Names[0])
	}
	return names.Hint(strings.Trim(pattern, "*"), known)
}

func (l *linter) isRateLimit(s *inventory.Selector) bool {
	limits := l.inv.Gateway.Tools.RateLimits
	for i := range limits {
		if s == &limits[i].Selector {
			return true
		}
	}
	return false
}

func (l *linter) field(g *inventory.Guardrail) {
	covered := l.covered(&g.Selector)
	if len(covered) == 0 || slices.ContainsFunc(covered, func(o lintOffer) bool { return g.Rule.Reaches(o.schema) }) {
		return
	}
	var fields []string
	for _, o := range covered {
		fields = append(fields, fieldsOf(o.schema, "")...)
	}
	slices.Sort(fields)
	l.dead(&g.Selector, "the guardrail's field %q is no argument of what it covers%s", g.Field, names.Hint(g.Field, slices.Compact(fields)))
}

// shadow warns of a policy rule that earlier ones leave nothing to decide.
func (l *linter) shadow(earlier []inventory.PolicyRule, rule *inventory.PolicyRule) {
	earlier = overruling(earlier, rule)
	reached := func(o lintOffer) bool {
		return o.template || !slices.ContainsFunc(earlier, func(r inventory.PolicyRule) bool { return o.In(&r.Selector) })
	}
	// A rule for any task may be there for the tools that are yet to come.
	covered, wide := l.covered(&rule.Selector), anyTask(&rule.Selector)
	outdone := slices.ContainsFunc(earlier, func(r inventory.PolicyRule) bool {
		return anyTask(&r.Selector) && r.Tags == nil && r.Hints == nil && (r.Service == nil || rule.Service != nil && subset(rule.Service, r.Service))
	})
	if outdone || len(covered) > 0 && !wide && !slices.ContainsFunc(covered, reached) {
		l.add(true, rule.At, "the rule never decides, because earlier rules match all that it does: the first match wins")
	}
}

// overruling picks the earlier rules that leave a rule no call of what they select.
func overruling(earlier []inventory.PolicyRule, rule *inventory.PolicyRule) []inventory.PolicyRule {
	return slices.DeleteFunc(slices.Clone(earlier), func(r inventory.PolicyRule) bool {
		return r.Observes() || r.When != "" && r.When != rule.When || !includesAllOf(&r.Scope, &rule.Scope)
	})
}

func anyTask(s *inventory.Selector) bool {
	return !slices.ContainsFunc(slices.Concat(s.Task, s.Tasks), func(pattern string) bool { return pattern != "*" })
}

// includesAllOf reports whether one rule is for everyone that another is for.
func includesAllOf(wide, narrow *inventory.Scope) bool {
	return wide.ForAll() || !narrow.ForAll() && subset(narrow.Users, wide.Users) && subset(narrow.Groups, wide.Groups)
}

func subset(globs, of []string) bool {
	return slices.Contains(of, "*") || !slices.ContainsFunc(globs, func(glob string) bool { return !slices.Contains(of, glob) })
}

// preview fails a preview that a tool would not take for a dry run.
func (l *linter) preview(earlier []inventory.PolicyRule, rule *inventory.PolicyRule) {
	if rule.Preview == nil {
		return
	}
	earlier = overruling(earlier, rule)
	for _, o := range l.covered(&rule.Selector) {
		if o.Tool == nil || o.Names[0] != o.Tool.Name || slices.ContainsFunc(earlier, func(r inventory.PolicyRule) bool { return o.In(&r.Selector) }) {
			continue // it is no tool, or the rule never holds it
		}
		if err := guardrail.Declared(schema.NewOutline(o.schema), rule.Preview); err != nil {
			l.add(false, rule.At, "the rule's preview cannot run %s of %s: %v", o.Names[0], o.Service, err)
		}
	}
}

// An lintOffer is a tool, prompt, resource or template, with the schema of its arguments.
type lintOffer struct {
	target
	schema   json.RawMessage
	template bool
}

// offersOf is never nil.
func (l *linter) offersOf(svc string, catalog *service.Catalog) []lintOffer {
	offers := []lintOffer{}
	add := func(method service.Method, name string, input json.RawMessage, template bool) {
		offers = append(offers, lintOffer{l.rules.Plan(service.Caller{}, catalog, method, svc, name).target, input, template})
	}
	for _, t := range catalog.Tools {
		if !t.Private {
			add(service.CallTool, t.Name, t.InputSchema(), false)
		}
	}
	for _, prompt := range catalog.Prompts {
		def, _ := rawjson.Parse(prompt.Def)
		arguments, _ := rawjson.Elements(def.Get("arguments"))
		var names []string
		for _, raw := range arguments {
			argument, _ := rawjson.Parse(raw)
			names = append(names, argument.Text("name"))
		}
		add(service.GetPrompt, prompt.Name, schemaOf(names...), false)
	}
	for i, item := range slices.Concat(catalog.Resources, catalog.Templates) {
		add(service.ReadResource, item.Name, schemaOf("uri"), i >= len(catalog.Resources))
	}
	return offers
}

func schemaOf(names ...string) json.RawMessage {
	var properties rawjson.Object
	for _, name := range names {
		properties = properties.With(name, json.RawMessage(`{"type":"string"}`))
	}
	return rawjson.Object{{Name: "properties", Value: properties.JSON()}}.JSON()
}

// in is In that also takes a pattern for some of the URIs of a template.
func (o lintOffer) in(s *inventory.Selector) bool {
	if in := o.In(s); in || !o.template {
		return in
	}
	prefix, _, _ := strings.Cut(o.Names[0], "{")
	return slices.ContainsFunc(slices.Concat(s.Task, s.Tasks), func(pattern string) bool {
		return strings.HasPrefix(pattern, prefix) && s.Describes(nil) && (&inventory.Selector{Service: s.Service}).Names(o.Service)
	})
}

// fieldsOf lists the dotted paths in a schema.
func fieldsOf(schema json.RawMessage, prefix string) []string {
	object, _ := rawjson.Parse(schema)
	if items := object.Get("items"); items != nil {
		return fieldsOf(items, prefix)
	}
	var fields []string
	for _, m := range object.Object("properties") {
		fields = append(append(fields, prefix+m.Name), fieldsOf(m.Value, prefix+m.Name+".")...)
	}
	return fields
}

// settle lets a start or a reload finish before its rules are judged.
const settle = time.Second

// FollowLint logs each fault once, as services and rules change, so that a rule
// which guards nothing does not go unnoticed on a running gateway. It logs each
// piece of advice once too.
func FollowLint(inv func() *inventory.Inventory, services service.Directory, watchRules func(func()) func(), advice func() []string, log *slog.Logger) (stop func()) {
	var signal service.Signal
	changes, _ := service.Changes(signal.Watch)
	stopServices, stopRules := services.Watch(signal.Fire), watchRules(signal.Fire)
	signal.Fire()
	ctx, cancel := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	follower.Go(func() {
		for logged := map[Finding]bool{}; ; {
			select {
			case <-changes:
			case <-ctx.Done():
				return
			}
			select {
			case <-time.After(settle):
				logged = report(Lint(inv(), services), advice(), logged, log)
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		stopServices()
		stopRules()
		cancel()
		follower.Wait()
	}
}

func report(findings []Finding, advice []string, before map[Finding]bool, log *slog.Logger) map[Finding]bool {
	now := map[Finding]bool{}
	for _, f := range findings {
		now[f] = true
		if !f.Warning && !before[f] {
			log.Warn("a rule has a fault that toolfab check would fail on", "fault", f.Message)
		}
	}
	for _, text := range advice {
		f := Finding{Warning: true, Message: text}
		if now[f] = true; !before[f] {
			log.Warn(text)
		}
	}
	return now
}
