package term

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

// field asks until it has a value that fits, or nil for one left out.
func (p *Person) field(ctx context.Context, f schema.Param) (json.RawMessage, error) {
	for fallback := f.Keyword("default"); ; {
		text, err := p.reply(ctx, promptFor(f))
		if err != nil || text == "" && (fallback != nil || !f.Required) {
			return fallback, err
		}
		if text == "" {
			fmt.Fprintln(p.t.Err, "  This one is required.")
		} else if value, err := valueOf(f, text); err != nil {
			fmt.Fprintf(p.t.Err, "  Try again: %s.\n", Escape(err.Error()))
		} else {
			return value, nil
		}
	}
}

func promptFor(f schema.Param) string {
	format, _ := rawjson.Unquote(f.Keyword("format"))
	kind := cmp.Or(strings.Join(f.Choices(), "/"), format, strings.Join(f.Types(), "/"), "string")
	if several := f.Items().Choices(); several != nil {
		kind = "any of " + strings.Join(several, ", ")
	}
	prompt := fmt.Sprintf("%s%s  %s (%s)", legend(f.Outline), legend(f.Items()), f.Name, kind)
	if help, _ := rawjson.Unquote(f.Keyword("description")); help != "" {
		prompt = "  " + help + "\n" + prompt
	}
	if fallback := f.Keyword("default"); fallback != nil {
		prompt += " [" + string(fallback) + "]"
	} else if f.Required {
		prompt += " *"
	}
	return prompt + ": "
}

// legend has a line for each choice with a title, whose value may be only a code.
func legend(s schema.Outline) string {
	var lines strings.Builder
	for _, keyword := range []string{"oneOf", "anyOf"} {
		options, _ := rawjson.Elements(s.Keyword(keyword))
		for _, raw := range options {
			if option, _ := rawjson.Parse(raw); option.Text("const") != "" && option.Text("title") != "" {
				fmt.Fprintf(&lines, "    %s: %s\n", option.Text("const"), option.Text("title"))
			}
		}
	}
	return lines.String()
}

// valueOf refuses what the server would, which would cost the person the whole call.
func valueOf(f schema.Param, text string) (json.RawMessage, error) {
	picked, choices := []string{text}, f.Choices()
	value, err := f.Value(text)
	if slices.Contains(f.Types(), "array") && err != nil {
		picked, choices = strings.Split(strings.ReplaceAll(text, ", ", ","), ","), f.Items().Choices()
		value, err = f.Values(picked)
	}
	if err != nil {
		return nil, err
	}
	if choices != nil && slices.ContainsFunc(picked, func(text string) bool { return !slices.Contains(choices, text) }) {
		return nil, errors.New("expected one of the choices")
	}
	return value, checkBounds(f, value)
}

func checkBounds(f schema.Param, value json.RawMessage) error {
	var bounds rawjson.Object
	for _, keyword := range []string{"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems"} {
		if bound := f.Keyword(keyword); bound != nil {
			bounds = bounds.With(keyword, bound)
		}
	}
	member := func(name string, value json.RawMessage) json.RawMessage {
		return rawjson.Object{{Name: name, Value: value}}.JSON()
	}
	if form, err := schema.Compile(member("properties", member(f.Name, bounds.JSON()))); err == nil { // else the server judges
		return form.Validate(member(f.Name, value))
	}
	return nil
}
