package shell

import (
	"context"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/inventory"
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
