package shell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

func (s *Shell) services(context.Context) (nodes []*node) {
	for _, name := range s.jobs.Registry().Services() {
		nodes = append(nodes, s.service(name))
	}
	return nodes
}

// findService allows for workers that have not been heard from yet.
func (s *Shell) findService(ctx context.Context, name string) (*node, error) {
	registry := s.jobs.Registry()
	if err := registry.Settled(ctx); err != nil || !slices.Contains(registry.Services(), name) && len(registry.Sites(ctx, name)) == 0 {
		return nil, err
	}
	return s.service(name), nil
}

func (s *Shell) service(name string) *node {
	return &node{
		name: name, help: "Run a task of the " + name + " service", exact: true,
		below: func(ctx context.Context) (nodes []*node) {
			if name == gateway {
				nodes = append(nodes, s.auth())
			}
			for _, t := range s.tools(ctx, name) {
				nodes = append(nodes, s.toolNode(name, t))
			}
			return nodes
		},
		find: func(ctx context.Context, tool string) (*node, error) {
			var workers []string
			if len(s.jobs.Registry().Hosts(name)) == 0 { // a job may wait for one that is away
				workers = s.jobs.Registry().Sites(ctx, name).Names()
			}
			target, err := s.jobs.Registry().Resolve(ctx, name, tool, workers)
			if err != nil {
				return nil, err
			}
			return s.toolNode(name, target.Tool), nil
		},
	}
}

func (s *Shell) tools(ctx context.Context, name string) []*service.Tool {
	sites := s.jobs.Registry().Sites(ctx, name)
	for _, site := range slices.Concat(sites.Present(), sites) {
		if site.Catalog != nil && len(site.Catalog.Tools) > 0 {
			return sites.Union(site.Catalog).Catalog.Tools
		}
	}
	return nil
}

// controls are the options that steer a job. Each is spelt with job- in front
// if the tool has an argument of its name.
type controls struct{ workers, timeout, nowait, verbose string }

func controlsOf(params []schema.Param) controls {
	free := func(name string) string {
		for slices.ContainsFunc(params, func(p schema.Param) bool { return p.Name == name }) {
			name = "job-" + name
		}
		return name
	}
	return controls{free("workers"), free("timeout"), free("nowait"), free("verbose-result")}
}

func (s *Shell) controlNodes(svc string, c controls) []*node {
	return []*node{
		{name: c.workers, help: "Filter worker to target, default 'any'", kind: option, values: func(context.Context, string) []string {
			return append([]string{registry.Any, registry.All}, registry.Names(s.jobs.Registry().Hosts(svc))...)
		}},
		{name: c.timeout, help: "Job timeout", kind: option},
		{name: c.nowait, help: "Submit the job and show its id", kind: toggle},
		{name: c.verbose, help: "Show every field of the results", kind: toggle},
	}
}

// alias is a tool of the built-in service under a name of the shell's.
func (s *Shell) alias(name, help, tool string, options ...*node) *node {
	controls := s.controlNodes(gateway, controlsOf(nil))
	n := group(name, help, append(options, controls[:2]...)...)
	n.find = func(_ context.Context, name string) (*node, error) {
		if name == controls[3].name {
			return controls[3], nil
		}
		return nil, nil
	}
	return n.does(func(ctx context.Context, c *command) (*output, error) {
		target, err := s.jobs.Registry().Resolve(ctx, gateway, tool, nil)
		if err != nil {
			return nil, err
		}
		return s.runTool(ctx, gateway, target.Tool, c)
	})
}

func (s *Shell) toolNode(svc string, t *service.Tool) *node {
	return &node{
		name: t.Name, help: summary(t.Description()), exact: true,
		below: func(context.Context) (nodes []*node) {
			params := schema.NewOutline(t.InputSchema()).Params()
			for _, p := range params {
				nodes = append(nodes, parameter(p))
			}
			return append(nodes, s.controlNodes(svc, controlsOf(params))...)
		},
		find: func(_ context.Context, name string) (*node, error) {
			input := schema.NewOutline(t.InputSchema())
			if more := string(input.Keyword("additionalProperties")); more == "false" || (more == "" && len(input.Params()) > 0) {
				return nil, nil
			}
			return &node{name: name, kind: option}, nil
		},
		run: func(ctx context.Context, c *command) (*output, error) { return s.runTool(ctx, svc, t, c) },
	}
}

func parameter(p schema.Param) *node {
	description, _ := rawjson.Unquote(p.Keyword("description"))
	n := &node{name: p.Name, help: summary(description), kind: option, values: func(context.Context, string) []string { return p.Choices() }}
	types := slices.DeleteFunc(p.Types(), func(t string) bool { return t == "null" })
	if slices.Equal(types, []string{"boolean"}) {
		n.kind = toggle
	}
	if p.Required {
		types = append(types, "required")
	}
	if len(types) > 0 {
		n.help = strings.TrimSpace(n.help + " (" + strings.Join(types, ", ") + ")")
	}
	return n
}

func summary(description string) string {
	const most = 100
	first, _, _ := strings.Cut(strings.TrimSpace(description), "\n")
	if runes := []rune(first); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return first
}

// Timeout reads a job's timeout. Zero is refused, since an order takes it for the default.
func Timeout(text string) (time.Duration, error) {
	timeout, err := inventory.ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%q %w", text, err)
	} else if timeout == 0 {
		return 0, errors.New("a job needs a time above zero, such as 30 or 2h")
	}
	return timeout, nil
}

func (s *Shell) runTool(ctx context.Context, svc string, t *service.Tool, c *command) (*output, error) {
	input := schema.NewOutline(t.InputSchema())
	ctl := controlsOf(input.Params())
	args := rawjson.Object{}
	for _, name := range slices.Sorted(maps.Keys(c.options)) {
		if !slices.Contains([]string{ctl.workers, ctl.timeout, ctl.nowait, ctl.verbose}, name) {
			value, err := input.Property(name).Values(c.options[name])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			args = append(args, rawjson.Member{Name: name, Value: value})
		}
	}
	order := jobs.Operator(svc, t.Name, args.JSON(), true)
	for _, workers := range c.options[ctl.workers] {
		order.Workers = append(order.Workers, strings.Split(workers, ",")...)
	}
	if text := c.last(ctl.timeout); text != "" {
		var err error
		if order.Timeout, err = Timeout(text); err != nil {
			return nil, fmt.Errorf("%s: %w", ctl.timeout, err)
		}
	}
	Warn(ctx, s.t, s.jobs.Registry(), order, ctl.workers+" all")
	if c.on(ctl.nowait) {
		id, err := s.jobs.Submit(ctx, order)
		if err != nil {
			return nil, err
		}
		return &output{value: rawjson.Quote(id)}, nil
	}
	job, err := s.jobs.Run(ctx, order, Follower(s.t, s.ask))
	if err != nil {
		return nil, err
	}
	value, err := Report(s.t, job, c.on(ctl.verbose))
	if value == nil {
		return nil, err
	}
	return &output{value: value, label: "worker"}, err
}
