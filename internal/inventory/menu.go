package inventory

import (
	"slices"
	"time"
)

// A Selector picks tools by globs, as a rule does. An absent key matches everything.
type Selector struct {
	Service []string `yaml:"service" inv:"filled"`
	Task    []string `yaml:"task" inv:"filled"`
	Tasks   []string `yaml:"tasks" inv:"filled"`
}

// A Selection is the tools that any of its selectors picks.
type Selection []Selector

// Covers reports whether a service's task is among them.
func (s Selection) Covers(svc, task string) bool {
	return slices.ContainsFunc(s, func(s Selector) bool {
		return (&Scope{Service: s.Service, Task: s.Task, Tasks: s.Tasks}).Covers(svc, task)
	})
}

// Results bounds the results that limits with keep: true store.
type Results struct {
	Expire time.Duration `yaml:"expire" inv:"positive"`
	// MaxSize is for all of them together.
	MaxSize Size `yaml:"max_size" inv:"positive"`
}

// Tasks says which calls are handed back as MCP tasks.
type Tasks struct {
	// After is how long a call runs before it becomes one, if nothing says
	// that its tool is slow.
	After time.Duration `yaml:"after" inv:"positive"`
	// MaxOpen bounds one user's unfinished tasks from one gateway.
	MaxOpen   int       `yaml:"max_open" inv:"positive"`
	Forbidden Selection `yaml:"forbidden"`
	Required  Selection `yaml:"required"`
	Optional  Selection `yaml:"optional"`
}
