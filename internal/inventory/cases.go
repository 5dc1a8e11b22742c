package inventory

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/base/yamljson"
)

// A Case is a call, and the verdict that the rules should give it.
type Case struct {
	At          Position        `yaml:"-"`
	Description string          `yaml:"description"`
	User        string          `yaml:"user"`
	Groups      []string        `yaml:"groups"`
	Claims      json.RawMessage `yaml:"claims"`
	Client      string          `yaml:"client"`
	Toolset     string          `yaml:"toolset"`
	Service     string          `yaml:"service" inv:"required"`
	Tool        string          `yaml:"task" inv:"required"`
	Args        json.RawMessage `yaml:"args"`
	Time        string          `yaml:"time"`
	Expect      string          `yaml:"expect" enum:"allow,reject,approve" inv:"required"`
	// Rule, if set, is the id of the rule that must decide.
	Rule string `yaml:"rule"`

	// When is Time, or zero if there is none.
	When time.Time `yaml:"-"`
}

func (c *Case) check() (err error) {
	switch {
	case c.User == "" && (c.Groups != nil || c.Claims != nil):
		return errors.New("only someone who has signed in has groups or claims: add user")
	case c.Args != nil && !rawjson.IsObject(c.Args):
		return fault("args", "expected keys and values, as in {host: r1}")
	case c.Claims != nil && !rawjson.IsObject(c.Claims):
		return fault("claims", "expected keys and values, as in {team: ops}")
	case c.Time == "":
		return nil
	}
	if c.When, err = time.Parse(time.RFC3339, strings.Replace(c.Time, " ", "T", 1)); err != nil {
		return fault("time", "needs a date, a time with seconds and a zone, as in 2026-01-31T09:00:00+01:00")
	}
	return nil
}

// LoadCases reads a YAML list of cases.
func LoadCases(path string) ([]Case, error) {
	text, err := textfile.Read(path, textfile.Limit)
	if err != nil {
		return nil, err
	}
	root, err := yamljson.Parse(text, Default().Limits.Depth)
	if syntax, ok := errors.AsType[*yamljson.Error](err); ok {
		return nil, Position{path, syntax.Line}.Errorf("%s", syntax.Message)
	}
	if len(root.Content) == 0 {
		return nil, fmt.Errorf("%s has no cases: write a list of {user, groups, service, task, args, time, expect}", path)
	}
	var cases []Case
	d := &decoder{file: path}
	err = d.value(root, reflect.ValueOf(&cases).Elem(), place{field: field{flags: []string{"literal"}}, path: "cases", line: root.Line})
	return cases, err
}
