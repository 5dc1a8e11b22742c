package confedit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// tomlSyntax adds only tables, and changes nothing inside an inline table.
type tomlSyntax struct{}

func (tomlSyntax) meaning(text string) (json.RawMessage, error) {
	if tooComplex(text) {
		return nil, errTooComplex
	}
	var tables map[string]any
	err := toml.Unmarshal([]byte(text), &tables)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return nil, fmt.Errorf("line %d: invalid TOML", line)
	} else if err != nil {
		return nil, err
	}
	return json.Marshal(tables)
}

func (tomlSyntax) insert(text string, path []string, value json.RawMessage, source string) []splice {
	keys := make([]string, len(path))
	for i, name := range path {
		keys[i] = tomlKey(name)
	}
	var table strings.Builder
	table.WriteString("[" + strings.Join(keys, ".") + "]\n")
	for _, m := range members(value) {
		table.WriteString(tomlKey(m.Name) + " = " + inline(m.Value, tomlKey, " = ", tomlText) + "\n")
	}
	lines := cmp.Or(source, table.String())
	if text != "" && strings.Trim(text[lineStart(text, len(text)-1):], blanks) != "" {
		lines = "\n" + lines
	}
	return []splice{insertLines(text, len(text), lines)}
}

func tomlText(text string) string {
	return strings.ReplaceAll(string(rawjson.Quote(text)), "\x7f", `\u007f`)
}

func tomlKey(name string) string {
	if name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == "" {
		return name
	}
	return tomlText(name)
}

// tomlRuns finds the runs of lines that define what is at or under a path.
func tomlRuns(text string, path []string) (runs []splice) {
	var p unstable.Parser
	var table []string
	inRun := false
	endRun := func(limit int) {
		run := &runs[len(runs)-1]
		run.to = trimLines(text, run.from, limit, func(line string) bool { return line == "" || strings.TrimLeft(line, " \t")[0] == '#' })
	}
	for p.Reset([]byte(text)); p.NextExpression(); {
		e := p.Expression()
		var key []string
		start := 0
		for parts := e.Key(); parts.Next(); {
			key, start = append(key, string(parts.Node().Data)), lineStart(text, int(parts.Node().Raw.Offset))
		}
		if e.Kind == unstable.KeyValue {
			key = slices.Concat(table, key)
		} else {
			table = key
		}
		under := len(key) >= len(path) && slices.Equal(key[:len(path)], path)
		if under && !inRun {
			runs = append(runs, splice{from: start})
		} else if inRun && !under {
			endRun(start)
		}
		inRun = under
	}
	if inRun {
		endRun(len(text))
	}
	return runs
}

func (tomlSyntax) remove(text string, path []string) []splice {
	runs := tomlRuns(text, path)
	for i, run := range runs { // one of the empty lines around a table goes with it
		emptyAfter := strings.Trim(text[run.to:lineEnd(text, run.to)], blanks) == ""
		if above := lineStart(text, max(run.from-1, 0)); emptyAfter && strings.Trim(text[above:run.from], blanks) == "" {
			runs[i].from = above
		} else if emptyAfter && run.from == 0 {
			runs[i].to = lineEnd(text, run.to)
		}
	}
	return runs
}

func (tomlSyntax) source(text string, path []string) string {
	var out strings.Builder
	for _, run := range tomlRuns(text, path) {
		out.WriteString(text[run.from:run.to])
	}
	return out.String()
}
