package tool

import (
	"regexp"
	"slices"

	"github.com/toolfab/toolfab/internal/service"
)

// A Guardrail is the [Option] that rejects calls by their arguments. It means
// the same as an entry of gateway.tools.guardrails in an inventory, and the
// gateway applies it before those.
type Guardrail struct {
	// Field is a dotted path into the arguments, or * for every value.
	Field string
	// Type is contains, equals or regex.
	Type string
	// Match holds the texts or patterns, of which one is enough.
	Match []string
	// Allow turns the rule round: it rejects what does not match.
	Allow bool
	// Message is what the caller is told, and Description is for operators.
	Message     string
	Description string
}

func (g Guardrail) apply(c *config) {
	if g.Field == "" || len(g.Match) == 0 || !slices.Contains([]string{"contains", "equals", "regex"}, g.Type) {
		c.fail("a guardrail needs a Field, a Match, and a Type of contains, equals or regex")
	}
	if g.Type == "regex" {
		c.checkPatterns(g.Match)
	}
	g.Match = slices.Clone(g.Match)
	c.spec.Guardrails = append(c.spec.Guardrails, service.Guardrail(g))
}

// A ResultGuardrail is the [Option] that limits, rewrites or withholds results.
// It means the same as an entry of gateway.tools.result_guardrails.
type ResultGuardrail struct {
	// Type is limit, replace (rewrite each match) or regex (withhold on a match).
	Type string
	// Match holds regular expressions, and Replace what a match becomes.
	Match   []string
	Replace string
	// Limit is in bytes. With Keep the gateway stores a larger result, for
	// the caller to read in parts.
	Limit int
	Keep  bool
	// Message is what the caller is told, and Description is for operators.
	Message     string
	Description string
}

func (g ResultGuardrail) apply(c *config) {
	limits := g.Type == "limit" && g.Limit > 0
	matches := (g.Type == "replace" || g.Type == "regex") && len(g.Match) > 0
	if !limits && !matches {
		c.fail("a result guardrail needs the Type limit and a Limit, or the Type replace or regex and a Match")
	}
	c.checkPatterns(g.Match)
	g.Match = slices.Clone(g.Match)
	c.spec.ResultGuardrails = append(c.spec.ResultGuardrails, service.ResultGuardrail(g))
}

func (c *config) checkPatterns(patterns []string) {
	for _, pattern := range patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			c.fail("guardrail: %w", err)
		}
	}
}
