package guardrail

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/toolfab/toolfab/internal/service"
)

// The types of rule.
const (
	typeLimit    = "limit"
	typeReplace  = "replace"
	typeWithhold = "regex"
)

// A ResultRule is a compiled result guardrail.
type ResultRule struct {
	service.ResultGuardrail
	// Name says where the rule was written.
	Name string

	replacers []*Replacer
}

// CompileResult checks a result guardrail and makes it ready for use.
func CompileResult(name string, g service.ResultGuardrail) (*ResultRule, error) {
	switch {
	case g.Type != typeLimit && g.Type != typeReplace && g.Type != typeWithhold:
		return nil, fmt.Errorf("the type %q is not one of limit, replace, regex", g.Type)
	case g.Type == typeLimit && (g.Limit <= 0 || len(g.Match) > 0):
		return nil, errors.New("a limit rule takes a limit in bytes, and no match")
	case g.Type != typeLimit && (len(g.Match) == 0 || g.Limit != 0 || g.Keep):
		return nil, fmt.Errorf("a %s rule takes a match, and neither limit nor keep", g.Type)
	case g.Type != typeReplace && g.Replace != "":
		return nil, fmt.Errorf("a %s rule withholds the result: use type: replace to rewrite it", g.Type)
	}
	r := &ResultRule{ResultGuardrail: g, Name: name}
	for _, match := range g.Match {
		p, err := compilePattern(match)
		if err != nil {
			return nil, err
		}
		replacer, err := p.Replacer(g.Replace)
		if err != nil {
			return nil, err
		}
		r.replacers = append(r.replacers, replacer)
	}
	return r, nil
}

// reason is what a caller gets in place of a result.
func (r *ResultRule) reason() string {
	if r.Type == typeLimit {
		return cmp.Or(r.Message, fmt.Sprintf("The call ran, but its result is over the limit of %d bytes. Ask for less.", r.Limit))
	}
	return cmp.Or(r.Message, "The call ran, but a guardrail withheld its result.")
}
