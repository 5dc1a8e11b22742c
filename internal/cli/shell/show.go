package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

func (s *Shell) showWorkers(ctx context.Context, _ *command) (*output, error) {
	if err := s.jobs.Registry().Settled(ctx); err != nil {
		return nil, err
	}
	type row struct {
		Name     string   `json:"name"`
		Status   string   `json:"status"`
		Services []string `json:"services"`
		NotReady []string `json:"not_ready"`
		MaxCalls int      `json:"max_calls"`
		Version  string   `json:"version"`
		Started  string   `json:"started"`
	}
	rows := []row{}
	for _, w := range s.jobs.Registry().Workers() {
		info := w.Info()
		r := row{w.Name, "alive", []string{}, []string{}, info.MaxCalls, info.Version, info.Started.Format(time.RFC3339)}
		if info.Draining {
			r.Status = "draining"
		} else if !w.Available() {
			r.Status = "unreachable"
		}
		for _, name := range slices.Sorted(maps.Keys(info.Services)) {
			if r.Services = append(r.Services, name); info.Services[name].State != service.Ready {
				r.NotReady = append(r.NotReady, name)
			}
		}
		rows = append(rows, r)
	}
	return tabulated(rawjson.Marshal(rows)), nil
}

func (s *Shell) showBroker(ctx context.Context, _ *command) (*output, error) {
	registry := s.jobs.Registry()
	if err := registry.Settled(ctx); err != nil {
		return nil, err
	}
	return &output{value: rawjson.Marshal(struct {
		Address  string `json:"address"`
		Server   string `json:"server"`
		Cluster  string `json:"cluster,omitempty"`
		Version  string `json:"nats_version"`
		TLS      bool   `json:"tls"`
		Workers  int    `json:"workers"`
		Services int    `json:"services"`
	}{
		s.conn.ConnectedAddr(), s.conn.ConnectedServerName(), s.conn.ConnectedClusterName(), s.conn.ConnectedServerVersion(),
		s.conn.TLSRequired(), len(registry.Workers()), len(registry.Services()),
	})}, nil
}

func (s *Shell) showJobs(ctx context.Context, c *command) (*output, error) {
	if id := c.last("id"); id != "" {
		job, err := s.jobs.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		return &output{value: JobDetails(*job)}, nil
	}
	limit, err := strconv.Atoi(cmp.Or(c.last("limit"), "20"))
	if err != nil || limit < 1 {
		return nil, errors.New("limit must be a whole number above zero")
	}
	list, err := s.jobs.List(ctx, limit)
	if err != nil {
		return nil, err
	}
	return tabulated(JobRows(list)), nil
}

func (s *Shell) search(ctx context.Context, c *command) (*output, error) {
	if err := s.jobs.Registry().Settled(ctx); err != nil {
		return nil, err
	}
	type row struct {
		Service     string `json:"service"`
		Task        string `json:"task"`
		Description string `json:"description"`
	}
	var tools []*service.Tool
	var all []row
	for _, name := range s.jobs.Registry().Services() {
		for _, t := range s.tools(ctx, name) {
			// As a tag, the service's name counts in the ranking.
			tools = append(tools, &service.Tool{Name: t.Name, Def: t.Def, Tags: append([]string{name}, t.Tags...)})
			all = append(all, row{name, t.Name, t.Description()})
		}
	}
	const limit = 10
	hits, err := search.New(tools).Search(strings.Join(c.words, " "), limit, nil)
	if err != nil {
		return nil, err
	}
	rows := []row{}
	for _, hit := range hits {
		rows = append(rows, all[hit.Position])
	}
	if len(rows) == 0 {
		fmt.Fprintln(s.t.Err, "No task fits those words.")
	}
	return tabulated(rawjson.Marshal(rows)), nil
}

// onlyGuardrails cuts the answer of get_tools down to the rules.
func onlyGuardrails(getTools func(context.Context, *command) (*output, error)) func(context.Context, *command) (*output, error) {
	notRule := func(m rawjson.Member) bool { return m.Name != "guardrails" && m.Name != "result_guardrails" }
	return func(ctx context.Context, c *command) (*output, error) {
		delete(c.options, "verbose-result")
		out, err := getTools(ctx, c)
		if out == nil {
			return nil, err
		}
		workers, _ := rawjson.Parse(out.value)
		for i, worker := range workers {
			var guarded rawjson.Object
			for _, tool := range workers.Object(worker.Name) {
				def, _ := rawjson.Parse(tool.Value)
				if rules := slices.DeleteFunc(def, notRule); len(rules) > 0 {
					guarded = append(guarded, rawjson.Member{Name: tool.Name, Value: rules.JSON()})
				}
			}
			workers[i].Value = guarded.JSON()
		}
		out.value = workers.JSON()
		return out, err
	}
}
