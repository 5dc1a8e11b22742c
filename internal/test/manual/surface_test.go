package manual

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/toolfab/toolfab/internal/cli"
	"github.com/toolfab/toolfab/internal/cli/term"
)

var record = flag.Bool("record", false, "add the new commands, flags and inventory keys to "+released)

const released = "testdata/released.txt"

// commandLines lists each command, and each of its flags, as it is typed.
func commandLines(cmd *cobra.Command) []string {
	lines := []string{cmd.CommandPath()}
	add := func(f *pflag.Flag) {
		value := ""
		if f.NoOptDefVal == "" {
			value = " VALUE"
		}
		lines = append(lines, lines[0]+" --"+f.Name+value)
		if f.Shorthand != "" {
			lines = append(lines, lines[0]+" -"+f.Shorthand+value)
		}
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			lines = append(lines, commandLines(sub)...)
		}
	}
	return lines
}

func inventorySchema() *jsonschema.Schema {
	var s jsonschema.Schema
	if err := json.Unmarshal(must(os.ReadFile(root+"/docs/inventory.schema.json")), &s); err != nil {
		panic(err)
	}
	return &s
}

// inventoryKeys lists the dotted path of each key, and of each of its choices.
func inventoryKeys(path string, s *jsonschema.Schema) (keys []string) {
	if s == nil {
		return nil
	}
	for _, choice := range s.Enum {
		keys = append(keys, fmt.Sprint(path, ": ", choice))
	}
	for name, inner := range s.Properties {
		keys = slices.Concat(keys, []string{path + "." + name}, inventoryKeys(path+"."+name, inner))
	}
	for _, inner := range append([]*jsonschema.Schema{s.Items}, s.AnyOf...) {
		keys = append(keys, inventoryKeys(path, inner)...)
	}
	return append(keys, inventoryKeys(path+".*", s.AdditionalProperties)...)
}

func surface() []string {
	lines := slices.Concat(commandLines(cli.Root("toolfab", term.IO{}, nil)), inventoryKeys("inventory", inventorySchema()))
	slices.Sort(lines)
	return slices.Compact(lines)
}

func TestReleasedCommandsAndKeysRemain(t *testing.T) {
	now, before := surface(), strings.FieldsFunc(string(must(os.ReadFile(released))), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range before {
		if !slices.Contains(now, line) {
			t.Errorf("%q was released, and must keep working", line)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(released, []byte(strings.Join(now, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if len(now) > len(before) {
		t.Error("there are new commands, flags or keys: once their names are right, run go test ./internal/test/manual -run Released -record")
	}
}

func TestEveryCommandFlagAndKeyIsInTheManual(t *testing.T) {
	var text []byte
	for _, p := range pages() {
		text = append(text, must(os.ReadFile(string(p)))...)
	}
	for _, line := range surface() {
		words := strings.FieldsFunc(strings.TrimSuffix(line, " VALUE"), func(r rune) bool { return r == ' ' || r == '.' })
		if name := words[len(words)-1]; !regexp.MustCompile(`[^\w-]` + regexp.QuoteMeta(name) + `[^\w-]`).Match(text) {
			t.Errorf("no page mentions %s", line)
		}
	}
}

// commandPaths lists the commands below one that do something, and so not
// those that only group others.
func commandPaths(parent *cobra.Command) (paths []string) {
	for _, cmd := range parent.Commands() {
		if cmd.Hidden {
			continue
		}
		if !cmd.HasSubCommands() || cmd.LocalNonPersistentFlags().HasFlags() {
			paths = append(paths, cmd.CommandPath())
		}
		paths = append(paths, commandPaths(cmd)...)
	}
	return paths
}

func TestThePageOfCommandsHasARowForEach(t *testing.T) {
	// Cobra adds the last two as it runs.
	commands := append(commandPaths(cli.Root("toolfab", term.IO{}, nil)), "toolfab help", "toolfab completion")
	rows := page(root + "/docs/commands.md").find("(?m)^\\| \\[?`(toolfab(?: [a-z][a-z-]*)+)")
	for _, command := range commands {
		if !slices.Contains(rows, command) {
			t.Errorf("docs/commands.md has no row for %s", command)
		}
	}
	for _, row := range rows {
		if !slices.Contains(commands, row) {
			t.Errorf("docs/commands.md lists %s, which is no command", row)
		}
	}
}
