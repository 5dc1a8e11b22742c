package condition

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
)

// inventoryVariable would be compared as plain text, so its rule would never match.
var inventoryVariable = regexp.MustCompile(`\$\{\w+(:-[^}]*)?\}`)

// explain adds the fix to a fault that the compiler found in text.
func explain(text string, fault *cel.Error) *Error {
	e := &Error{max(fault.Location.Line(), 1), max(fault.Location.Column(), 0) + 1, strings.TrimSuffix(fault.Message, " (in container '')")}
	if fix := fixFor(text, e.Problem); fix != "" {
		e.Problem += ". " + fix
	}
	return e
}

// fixFor knows the habits that people bring from other languages.
func fixFor(text, problem string) string {
	for _, slip := range []struct{ problem, text, fix string }{
		{`error at: '=`, ``, `Compare with ==`},
		{`error at: '[&|]|(?i)input '(and|or)'`, ``, `Write && for and, and || for or`},
		{`Syntax error`, `(?i)\bnot\b`, `Write ! for not, as in !(x in list)`},
		{`error at: '[“”‘’]`, ``, `Use straight quotes`},
		{`error at: '["']`, `\\`, `Double each backslash, or write the text as r"…"`},
		{`'timestamp' does not support field`, ``, `Use a function, such as now.getHours("Europe/Berlin") or now.getDayOfWeek("Europe/Berlin")`},
		{`'(_[=!]=_|contains)' applied to '\(?list\(string\)(, |\.\()string`, ``, `To look in a list, write "x" in user.groups`},
		{`invalid matches argument`, ``, `The pattern must be RE2, which has no lookaround or backreferences`},
		{`^undeclared reference`, `\bargs(\.\??\w+)+-[A-Za-z]`, `Write a name that has a hyphen as args["dry-run"]`},
	} {
		if regexp.MustCompile(slip.problem).MatchString(problem) && regexp.MustCompile(slip.text).MatchString(text) {
			return slip.fix
		}
	}
	if strings.HasPrefix(problem, "undeclared reference") && !strings.Contains(problem, "did you mean") {
		return "Put quotes around text. The names are: " + strings.Join(slices.Sorted(maps.Keys(variables())), ", ")
	}
	return ""
}

// reword says why an evaluation failed.
func reword(err error) error {
	if key, ok := strings.CutPrefix(err.Error(), "no such key: "); ok {
		return fmt.Errorf("it needs %.100q, which is missing", key)
	}
	if strings.Contains(err.Error(), "cost limit exceeded") {
		return errors.New("it takes too much work for values of this size")
	}
	if strings.HasPrefix(err.Error(), "no such overload") {
		return errors.New("a value is null, or of another type than it expects (arithmetic needs double() around a number that may be whole)")
	}
	return fmt.Errorf("%.300s", err.Error())
}
