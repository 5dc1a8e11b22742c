package client

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/schema"
)

// Completion starts no server: it offers what list saw last.

func completeFlag(cmd *cobra.Command, name string, values ...string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// completeTarget offers configured servers, and files if none of them fits.
func completeTarget(_ *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	entries, _ := discover.Scan(discover.System())
	count := map[string]int{}
	for _, e := range entries {
		count[e.Name]++
	}
	var names []target.Name
	for _, e := range entries {
		if count[e.Name] == 1 {
			names = append(names, target.Name{Name: e.Name, Help: e.Source})
		}
		if count[e.Name] > 1 || typed != "" {
			names = append(names, target.Name{Name: e.QualifiedName(), Help: e.Source})
		}
	}
	return offer(names, "", "", typed), cobra.ShellCompDirectiveDefault
}

func (c *caller) complete(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	spec, name, words := c.positions(args)
	if spec == "" && c.command == "" {
		return completeTarget(cmd, nil, typed)
	}
	server, err := target.Resolve(spec, target.Options{Command: c.command, Env: discover.System(), Warnf: func(string, ...any) {}})
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	known := server.Recall()
	names := slices.Concat(known.Tools, known.Resources)
	if c.prompt {
		names = known.Prompts
	}
	if name == "" {
		return offer(names, "", "", typed), cobra.ShellCompDirectiveNoFileComp
	}
	params := after(names, name)
	if key, _, hasValue := strings.Cut(typed, "="); hasValue {
		return offer(after(params, key), key+"=", "", typed), cobra.ShellCompDirectiveNoFileComp
	}
	params = slices.DeleteFunc(params, func(p target.Name) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, p.Name+"=") })
	})
	return offer(params, "", "=", typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveKeepOrder
}

func after(names []target.Name, name string) []target.Name {
	if i := slices.IndexFunc(names, func(n target.Name) bool { return n.Name == name }); i >= 0 {
		return names[i].Next
	}
	return nil
}

// offer leaves out names that a shell would take for more than a word, since
// they come from servers and completion scripts expand them.
func offer(names []target.Name, before, behind, typed string) []cobra.Completion {
	var offers []cobra.Completion
	for _, n := range names {
		if word := before + n.Name + behind; strings.HasPrefix(word, typed) && !strings.ContainsFunc(word, special) {
			help := strings.Join(strings.FieldsFunc(n.Help, special), " ")
			offers = append(offers, cobra.CompletionWithDesc(word, help))
		}
	}
	return offers
}

func special(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-.,:/@+=%", r)
}

// remember stores the names of a listing, and keeps those that it left out.
func (o listOptions) remember(server *target.Target, l listing) {
	known := server.Recall()
	known.Tools = nil
	for _, tool := range l.tools {
		name := target.Name{Name: tool.Name, Help: brief(tool.Description())}
		for _, p := range schema.NewOutline(tool.InputSchema()).Params() {
			name.Next = append(name.Next, paramName(p))
		}
		known.Tools = append(known.Tools, name)
	}
	if o.resources {
		known.Resources = nil
		for _, item := range l.resources {
			known.Resources = append(known.Resources, target.Name{Name: item.Name})
		}
	}
	if o.prompts {
		known.Prompts = nil
		for _, item := range l.prompts {
			name := target.Name{Name: item.Name, Help: brief(split(item.Def).Text("description"))}
			for _, arg := range promptArguments(item) {
				name.Next = append(name.Next, target.Name{Name: arg.Text("name"), Help: brief(arg.Text("description"))})
			}
			known.Prompts = append(known.Prompts, name)
		}
	}
	server.Remember(known)
}

func paramName(p schema.Param) target.Name {
	help, _ := rawjson.Unquote(p.Keyword("description"))
	name, choices := target.Name{Name: p.Name, Help: brief(help)}, p.Choices()
	if slices.Contains(p.Types(), "boolean") {
		choices = append(choices, "true", "false")
	}
	for _, choice := range choices {
		name.Next = append(name.Next, target.Name{Name: choice})
	}
	return name
}

func brief(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return fmt.Sprintf("%.60s", line)
}
