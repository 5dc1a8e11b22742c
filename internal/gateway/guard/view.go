package guard

import (
	"slices"

	"github.com/toolfab/toolfab/internal/service"
)

// Sees reports whether policy and the lock let a caller know of something. An
// empty name stands for the service itself.
func (g *Guard) Sees(c service.Caller, method service.Method, svc, name string) bool {
	if rules := g.rules.Load(); c.Operator || len(rules.Policy) == 0 && rules.lock == nil {
		return true
	}
	p := g.plan(c, method, svc, name)
	return !p.visibility().Hidden
}

// Audience is the same for callers to whom the same rules apply.
func (g *Guard) Audience(c service.Caller) string {
	if c.Operator {
		return "operator"
	}
	personal := g.rules.Load().personal
	bits := make([]byte, (len(personal)+7)/8)
	for i, scope := range personal {
		if scope.Includes(c) {
			bits[i/8] |= 1 << (i % 8)
		}
	}
	if len(bits) == 0 {
		return ""
	}
	return "/" + string(bits)
}

// Rules lists the guardrails in force for a caller: the author's, then the inventory's.
func (g *Guard) Rules(c service.Caller, svc string, t *service.Tool) (rails []service.Guardrail, results []service.ResultGuardrail) {
	p := plan{rules: g.rules.Load(), caller: c}
	p.Service, p.Names = svc, []string{t.Name}
	if !p.rules.DisableBuiltinGuardrails {
		rails, results = slices.Clip(t.Guardrails), slices.Clip(t.ResultGuardrails)
	}
	for _, rule := range p.callRules() {
		rails = append(rails, rule.Guardrail)
	}
	for _, rule := range p.resultRules() {
		results = append(results, rule.ResultGuardrail)
	}
	return rails, results
}
