package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A caseReport is the JSON of toolfab check --cases.
type caseReport struct {
	Passed int          `json:"passed"`
	Failed []failedCase `json:"failed"`
}

type failedCase struct {
	Line    int    `json:"line"`
	Service string `json:"service"`
	Tool    string `json:"task"`
	Expect  string `json:"expect"`
	// ExpectRule is the rule that the case names.
	ExpectRule string `json:"expect_rule,omitempty"`
	// Got is absent if there is no such tool or toolset.
	Got    string `json:"got,omitempty"`
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// runCases judges a file of calls by the rules and the lock alone.
func (c *check) runCases() (err error) {
	if c.inv, err = inventory.LoadRules(c.path); err != nil {
		return err
	}
	cases, err := inventory.LoadCases(c.cases)
	if err != nil {
		return err
	}
	if err := c.servicesFromLock(); err != nil {
		return err
	}
	report, now := caseReport{Failed: []failedCase{}}, time.Now()
	for _, one := range cases {
		if outcome := c.judgeCase(one, now); outcome.Got == one.Expect && (one.Rule == "" || one.Rule == outcome.Rule) {
			report.Passed++
		} else {
			report.Failed = append(report.Failed, outcome)
		}
	}
	if c.json {
		return cmp.Or(c.printJSON(report), failedIf(len(report.Failed) > 0))
	}
	for _, f := range report.Failed {
		problem := f.Reason
		if f.ExpectRule != "" {
			f.Expect += " (" + f.ExpectRule + ")"
		}
		if f.Got != "" {
			problem = strings.TrimSpace(fmt.Sprintf("expected %s, got %s (%s). %s", f.Expect, f.Got, cmp.Or(f.Rule, "no rule matches"), f.Reason))
		}
		fmt.Fprintln(c.t.Out, oneLine(fmt.Sprintf("%s:%d: %s %s: %s", c.cases, f.Line, f.Service, f.Tool, problem)))
	}
	_, err = fmt.Fprintf(c.t.Out, "%s: %d passed, %d failed.\n", count(len(cases), "case"), report.Passed, len(report.Failed))
	return cmp.Or(err, failedIf(len(report.Failed) > 0))
}

func (c *check) servicesFromLock() (err error) {
	if c.lock, err = guard.ReadLock(guard.LockPath(c.inv)); err != nil {
		return err
	}
	if c.lock == nil {
		return errors.New("--cases takes the tools from toolfab.lock, and there is none beside the inventory: run toolfab lock")
	}
	// The tools are the lock's own, so it has nothing to withhold.
	c.rules, c.services = guard.NewRules(c.inv, nil), new(service.Set)
	for name := range c.lock.Services {
		put(c.services, name, c.lock.Catalog(name))
	}
	put(c.services, builtin.Name, builtin.New(builtin.Config{}).Catalog())
	return nil
}

func (c *check) judgeCase(one inventory.Case, now time.Time) failedCase {
	outcome := failedCase{Line: one.At.Line, Service: one.Service, Tool: one.Tool, Expect: one.Expect, ExpectRule: one.Rule}
	s := c.services.Get(one.Service)
	if s == nil {
		outcome.Reason = "toolfab.lock has no such service" + names.Hint(one.Service, c.services.Names())
		return outcome
	}
	if t := s.Catalog().Tool(one.Tool); t == nil || t.Private {
		outcome.Reason = c.unknownTool(one.Service, one.Tool).Error()
		return outcome
	}
	if !one.When.IsZero() {
		now = one.When
	}
	req := &service.Request{
		Method: service.CallTool, Service: one.Service, Name: one.Tool, Args: one.Args,
		Caller: service.Caller{User: one.User, Groups: one.Groups, Claims: one.Claims, Client: one.Client},
	}
	plan := c.plan(req)
	v, err := c.outsideToolset(one.Toolset, plan)
	if err = cmp.Or(err, c.unpack(req)); err != nil {
		outcome.Reason = err.Error()
		return outcome
	}
	if !v.Stops() {
		v = plan.Judge(req, now)
	}
	outcome.Got, outcome.Rule, outcome.Reason = verdictWord(v), v.Rule, v.Reason
	return outcome
}
