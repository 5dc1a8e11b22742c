package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
)

// A node is a word of the command tree, which alone drives parsing, completion,
// help and man tree. Below a command are its options.
type node struct {
	name, help string
	kind       kind
	// exact forbids abbreviation, for names that may come and go.
	exact bool
	below func(context.Context) []*node
	// find is asked for a word that is not below, and may return nil.
	find func(ctx context.Context, name string) (*node, error)
	// values suggests what may follow an option, or a command with an operand.
	values func(ctx context.Context, typed string) []string
	// operand names the free words that a command takes instead of options.
	operand string

	run  func(context.Context, *command) (*output, error)
	pipe func(o *output, operand string) error
}

type kind int

const (
	keyword kind = iota
	option       // takes a value
	toggle       // stands alone, or takes true or false
)

// A command is a node with what was typed after it.
type command struct {
	*node
	options map[string][]string
	words   []string
}

func (c *command) last(name string) string {
	if values := c.options[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (c *command) on(name string) bool { return c.last(name) == "true" }

// An output is what a command has to show.
type output struct {
	// value is shown as an outline, unless a pipe or the command sets text.
	value json.RawMessage
	text  *string
	// label says what the names in value are, for a table.
	label string
}

func group(name, help string, below ...*node) *node {
	return &node{name: name, help: help, below: func(context.Context) []*node { return below }}
}

func (n *node) does(run func(context.Context, *command) (*output, error)) *node {
	n.run = run
	return n
}

func (n *node) children(ctx context.Context) []*node {
	if n.below == nil {
		return nil
	}
	return n.below(ctx)
}

// child finds the node below that has a name, or is alone in starting with it.
func (n *node) child(ctx context.Context, name string) (*node, error) {
	children := n.children(ctx)
	if i := slices.IndexFunc(children, func(c *node) bool { return c.name == name }); i >= 0 {
		return children[i], nil
	}
	var failure error
	if n.find != nil {
		var found *node
		if found, failure = n.find(ctx, name); found != nil {
			return found, nil
		}
		children = n.children(ctx) // it may have waited for more
	}
	starting := slices.DeleteFunc(slices.Clone(children), func(c *node) bool { return name == "" || !strings.HasPrefix(c.name, name) })
	switch {
	case len(starting) == 1 && !starting[0].exact:
		return starting[0], nil
	case len(starting) > 1:
		return nil, fmt.Errorf("%q could be %s", name, listNames(starting))
	case failure != nil:
		return nil, failure
	case len(children) == 0:
		return nil, fmt.Errorf("unexpected %q: %s takes nothing more", name, n.name)
	}
	hint := names.Hint(name, nodeNames(children))
	if hint == "" {
		hint = ": expected " + listNames(children)
	}
	return nil, fmt.Errorf("unknown word %q%s", name, hint)
}

func nodeNames(nodes []*node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.name
	}
	return names
}

func listNames(nodes []*node) string {
	const most = 12
	if len(nodes) > most {
		return strings.Join(nodeNames(nodes[:most]), ", ") + ", …"
	}
	return strings.Join(nodeNames(nodes), ", ")
}

// manual draws the branch at a dotted path, and all that is below it.
func manual(ctx context.Context, root *node, path string) (string, error) {
	branch, err := walk(ctx, root, path)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	out.WriteString("root\n")
	var draw func(nodes []*node, margin string, depth int)
	draw = func(nodes []*node, margin string, depth int) {
		if depth < len(branch) {
			nodes = branch[depth : depth+1]
		}
		for i, n := range nodes {
			fork, stem := "├── ", "│   "
			if i == len(nodes)-1 {
				fork, stem = "└── ", "    "
			}
			out.WriteString(strings.TrimRight(margin+fork+n.name+":    "+n.help, " ") + "\n")
			draw(n.children(ctx), margin+stem, depth+1)
		}
	}
	draw(root.children(ctx), "", 0)
	return out.String(), nil
}

func walk(ctx context.Context, n *node, path string) (branch []*node, err error) {
	for path != "" {
		name, rest, _ := strings.Cut(path, ".")
		for _, c := range n.children(ctx) { // a name may have dots of its own
			if after, ok := strings.CutPrefix(path+".", c.name+"."); ok && len(c.name) > len(name) {
				name, rest = c.name, strings.TrimSuffix(after, ".")
			}
		}
		if n, err = n.child(ctx, name); err != nil {
			return nil, err
		}
		branch, path = append(branch, n), rest
	}
	return branch, nil
}
