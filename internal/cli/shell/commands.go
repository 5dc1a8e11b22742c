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
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

const gateway = inventory.BuiltinService

func (s *Shell) commands() *node {
	leave := func(context.Context, *command) (*output, error) { return nil, errExit }
	own := []*node{
		group("show", "NorFab show commands",
			s.showGateway(),
			group("workers", "Show the workers and their services").does(s.showWorkers),
			group("broker", "Show the broker").does(s.showBroker),
			group("jobs", "Show the latest jobs",
				&node{name: "id", help: "Show one job in full", kind: option},
				&node{name: "limit", help: "How many to show, default 20", kind: option},
			).does(s.showJobs),
		),
		{name: "search", help: "Find tasks by what they do", operand: "<words>", run: s.search},
		{name: "run", help: "Run a task of a service that has the name of a command", below: s.services, find: s.findService},
		group("man", "Manual pages", &node{
			name: "tree", help: "Show the commands below a path, such as show.fastmcp", operand: "[path]", values: s.paths,
			run: func(ctx context.Context, c *command) (*output, error) {
				_ = s.jobs.Registry().Settled(ctx) // else the services that are known will do
				text, err := manual(ctx, s.root, strings.Join(c.words, "."))
				return &output{text: &text}, err
			},
		}),
		group("help", "List the commands").does(func(ctx context.Context, _ *command) (*output, error) {
			var text strings.Builder
			err := s.help(ctx, &text, "")
			return &output{text: new(text.String() + "\nTab completes a word, and ? shows what may come next.\n")}, err
		}),
		group("exit", "Leave the shell").does(leave),
		group("quit", "Leave the shell").does(leave),
	}
	return &node{
		name: "root",
		below: func(ctx context.Context) []*node {
			free := slices.DeleteFunc(s.services(ctx), func(n *node) bool { return slices.Contains(nodeNames(own), n.name) })
			return append(slices.Clone(own), free...)
		},
		find: func(ctx context.Context, name string) (*node, error) {
			if slices.ContainsFunc(own, func(n *node) bool { return strings.HasPrefix(n.name, name) }) {
				return nil, nil
			}
			return s.findService(ctx, name)
		},
	}
}

func (s *Shell) showGateway() *node {
	filters := func(what string) []*node {
		return []*node{
			{name: "brief", help: "show " + what + " names only", kind: toggle},
			{name: "service", help: "filter " + what + " by service name", kind: option, values: func(context.Context, string) []string {
				return append(s.jobs.Registry().Services(), "all")
			}},
			{name: "name", help: "filter " + what + " by name using glob pattern", kind: option},
		}
	}
	guardrails := s.alias("guardrails", "show the guardrails of each tool that has any", "get_tools", filters("tools")[1:]...)
	return group(gateway, "Show FastMCP service",
		s.alias("tools", "show FastMCP server tools", "get_tools", filters("tools")...),
		s.alias("prompts", "show FastMCP server prompts", "get_prompts", filters("prompts")...),
		guardrails.does(onlyGuardrails(guardrails.run)),
		s.alias("status", "show each service's state and last error", "get_status"),
		s.alias("inventory", "show the inventory, with secrets masked", "get_inventory"),
		s.alias("version", "show the versions of Toolfab and its platform", "get_version"),
	)
}

func (s *Shell) auth() *node {
	opt := func(name, help string) *node { return &node{name: name, help: help, kind: option} }
	username, token := opt("username", "The user's name"), opt("token", "The token itself")
	return group("auth", "Manage the gateway's bearer tokens",
		s.alias("create-token", "Store a token; if none is given, make one and show it once", "bearer_token_store",
			username, token, opt("groups", "A group of the user; may be repeated"), opt("expire", "Seconds until it expires")),
		s.alias("list-tokens", "List the tokens in force", "bearer_token_list", username),
		s.alias("delete-token", "Delete tokens by user, value or id", "bearer_token_delete", username, token, opt("id", "An id from list-tokens")),
		s.alias("check-token", "Say whether a token is in force", "bearer_token_check", token),
	)
}

// paths completes the operand of man tree.
func (s *Shell) paths(ctx context.Context, typed string) (paths []string) {
	parent := typed[:strings.LastIndex(typed, ".")+1]
	branch, err := walk(ctx, s.root, parent)
	if err != nil {
		return nil
	}
	at := append([]*node{s.root}, branch...)[len(branch)]
	for _, n := range at.children(ctx) {
		if n.run == nil && n.below != nil {
			paths = append(paths, parent+n.name+".")
		} else {
			paths = append(paths, parent+n.name)
		}
	}
	return paths
}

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
			r.Services = append(r.Services, name)
			if info.Services[name].State != service.Ready {
				r.NotReady = append(r.NotReady, name)
			}
		}
		rows = append(rows, r)
	}
	s.jobs.Registry().Recall(ctx)
	for _, absent := range s.jobs.Registry().Absent() {
		rows = append(rows, row{Name: absent.Name, Status: "away", Services: absent.Services, NotReady: absent.Services})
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
	list, err := ListJobs(ctx, s.jobs, limit, c.last("limit") != "")
	if err != nil {
		return nil, err
	}
	return tabulated(JobRows(list)), nil
}

// ListJobs gives the latest jobs. Unless the user chose the limit, it adds older
// ones that have not ended.
func ListJobs(ctx context.Context, c *jobs.Client, limit int, chosen bool) ([]*jobs.Job, error) {
	if chosen {
		return c.List(ctx, limit)
	}
	return new(jobs.Unfinished).WithLatest(ctx, c, limit)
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
