package shell

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/toolfab/toolfab/internal/cli/term"
)

func pipes() *node {
	return group("|", "",
		format("json", "Show as JSON", func(o *output) (string, error) {
			var text strings.Builder
			err := term.IO{Out: &text}.PrintJSON(o.value)
			return text.String(), err
		}),
		format("yaml", "Show as YAML", func(o *output) (string, error) { return term.YAML(o.value) }),
		format("table", "Show as a table", func(o *output) (string, error) { return term.Table(o.value, o.label), nil }),
		filter("include", "Keep the lines that contain the text", true),
		filter("exclude", "Drop the lines that contain the text", false),
	)
}

var errPipeOrder = errors.New("json, yaml and table need data: put one of them straight after a command that shows some")

func format(name, help string, write func(*output) (string, error)) *node {
	return &node{name: name, help: help, pipe: func(o *output, _ string) error {
		if o.value == nil {
			return errPipeOrder
		}
		text, err := write(o)
		*o = output{text: &text}
		return err
	}}
}

func filter(name, help string, include bool) *node {
	return &node{name: name, help: help, operand: "<text>", pipe: func(o *output, text string) error {
		var lines strings.Builder
		for line := range strings.Lines(o.String()) {
			if strings.Contains(line, text) == include {
				lines.WriteString(line)
			}
		}
		*o = output{text: new(lines.String())}
		return nil
	}}
}

func (o *output) String() string {
	if o.text != nil {
		return *o.text
	}
	return term.Outline(o.value)
}

func tabulated(rows json.RawMessage) *output {
	return &output{value: rows, text: new(term.Table(rows, ""))}
}
