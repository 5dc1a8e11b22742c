package guard

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// overridden is a tool with the inventory's overrides laid over it.
type overridden struct {
	// shown is what callers and rules see. Its Name is still the tool's own:
	// the new one is in its definition.
	shown *service.Tool
	// closed are the arguments that a caller may not set.
	closed []string
	// fixed are added to each call, and defaults to each that leaves them out.
	fixed, defaults rawjson.Object
	// secrets are the fixed arguments that came from variables.
	secrets []string
	// faults say which parts of the overrides do not fit the tool.
	faults []error
}

// override applies those that pick a tool. Of two that change the same thing, the later wins.
func override(overrides []inventory.Override, svc string, t *service.Tool) overridden {
	o := overridden{shown: t}
	args := map[string]inventory.ArgOverride{}
	at := map[string]inventory.Position{}
	for i := range overrides {
		if next := &overrides[i]; !t.Own && next.Selector().Names(svc, t.Names()...) {
			o.shown = redescribe(*o.shown, next)
			for name, arg := range next.Args {
				args[name], at[name] = overlay(args[name], arg), next.At
			}
		}
	}
	if len(args) == 0 { // listing a large catalog should not read every schema
		return o
	}
	input := schema.NewOutline(t.InputSchema())
	for _, twin := range twinsOf(input) {
		if _, named := args[twin.name]; !named && (args[twin.of].Hide || args[twin.of].Value != nil) {
			args[twin.name], at[twin.name] = args[twin.of], at[twin.of]
		}
	}
	for _, name := range slices.Sorted(maps.Keys(args)) {
		if err := o.changeArg(input, name, args[name]); err != nil {
			o.faults = append(o.faults, at[name].Errorf("the argument %q of %s: %v", name, t.Name, err))
		}
	}
	return o
}

func redescribe(t service.Tool, o *inventory.Override) *service.Tool {
	hints := t.Def.Object("annotations")
	for _, text := range [][2]string{{"name", o.Name}, {"title", o.Title}, {"description", o.Description}} {
		if text[1] != "" {
			t.Def = t.Def.With(text[0], rawjson.Quote(text[1]))
		}
	}
	changed, _ := rawjson.Parse(rawjson.Marshal(service.Hints{
		ReadOnly: o.Hints.ReadOnly, Destructive: o.Hints.Destructive, Idempotent: o.Hints.Idempotent, OpenWorld: o.Hints.OpenWorld,
	}))
	if o.Title != "" && hints.Get("title") != nil {
		changed = changed.With("title", rawjson.Quote(o.Title))
	}
	for _, m := range changed {
		hints = hints.With(m.Name, m.Value)
		t.Def = t.Def.With("annotations", hints.JSON())
	}
	if o.Tags != nil {
		t.Tags = o.Tags
	}
	return &t
}

func overlay(earlier, later inventory.ArgOverride) inventory.ArgOverride {
	later.Description, later.Hide = cmp.Or(later.Description, earlier.Description), later.Hide || earlier.Hide
	if later.Value == nil && later.Default == nil {
		later.Value, later.Secret, later.Default = earlier.Value, earlier.Secret, earlier.Default
	}
	return later
}

func (o *overridden) changeArg(input schema.Outline, name string, arg inventory.ArgOverride) (err error) {
	params := input.Params()
	i := slices.IndexFunc(params, func(p schema.Param) bool { return p.Name == name })
	closed := arg.Hide || arg.Value != nil
	if closed {
		o.closed = append(o.closed, name)
	}
	if i < 0 {
		return nil // an override of many tools changes those that have the argument
	}
	value := arg.Value
	if value == nil {
		value = arg.Default
	}
	value, err = typed(params[i].Outline, value)
	switch {
	case closed && value != nil:
		o.fixed = o.fixed.With(name, value)
	case closed && params[i].Required:
		err = errors.New("it is required, so it cannot be hidden with no value")
	case value != nil:
		o.defaults = o.defaults.With(name, value)
	}
	if arg.Secret {
		o.secrets = append(o.secrets, name)
	}
	edit := schema.PropertyEdit{Remove: closed, Description: arg.Description, Default: value}
	o.shown.Def = o.shown.Def.With("inputSchema", schema.EditProperty(o.shown.InputSchema(), name, edit))
	return err
}

// typed gives a value the type of its argument: a variable is always text, and
// YAML makes a number of what may be meant as text.
func typed(param schema.Outline, value json.RawMessage) (json.RawMessage, error) {
	types := param.Types()
	if value == nil || len(types) == 0 || slices.Contains(types, rawjson.TypeOf(value)) {
		return value, nil
	}
	converted, err := param.Value(textOf(value))
	if err != nil {
		return value, err
	}
	return converted, nil
}

func textOf(value json.RawMessage) string {
	if text, isText := rawjson.Unquote(value); isText {
		return text
	}
	return string(value)
}

// checkClosed refuses any spelling of an argument that is fixed or hidden.
func (o *overridden) checkClosed(args rawjson.Object, input schema.Outline) error {
	for _, m := range args {
		first, _, _ := strings.Cut(strings.ReplaceAll(m.Name, "[", "."), ".")
		for _, name := range o.closed {
			folded := guardrail.FoldKey(name)
			if (guardrail.FoldKey(m.Name) == folded || guardrail.FoldKey(first) == folded) && !input.Declares(m.Name) {
				return fmt.Errorf("%.100s: cannot be set: leave it out", m.Name)
			}
		}
	}
	return nil
}

// withDefaults replaces the arguments that are absent or null.
func (o *overridden) withDefaults(args rawjson.Object) rawjson.Object {
	for _, m := range o.defaults {
		if rawjson.IsNull(args.Get(m.Name)) {
			args = args.With(m.Name, m.Value)
		}
	}
	return args
}

// apply adds the defaults and the fixed values.
func (o *overridden) apply(args rawjson.Object) rawjson.Object {
	args = o.withDefaults(args)
	for _, m := range o.fixed {
		args = args.With(m.Name, m.Value)
	}
	return args
}

// scrubber hides the secret values, which a tool may repeat.
func (o *overridden) scrubber() secret.Scrubber {
	var values []string
	for _, name := range o.secrets {
		values = append(values, textOf(o.fixed.Get(name)))
	}
	return secret.NewScrubber(secret.Hidden, secret.ShortestCredential, values...)
}

// respelled finds a key that differs from a declared one only in ways that some
// decoders ignore. A condition would not see it, and the tool might.
func respelled(value json.RawMessage, outline schema.Outline) error {
	if value[0] == '[' {
		elements, _ := rawjson.Elements(value)
		items := outline.Items()
		for _, element := range elements {
			if err := respelled(element, items); err != nil {
				return err
			}
		}
	}
	if value[0] != '{' {
		return nil
	}
	members, _ := rawjson.Parse(value)
	return respelledMembers(members, outline, nil)
}

func respelledMembers(members rawjson.Object, outline schema.Outline, alsoKnown []string) error {
	var known map[string]string // by folded name; made only if a key is not declared
	for _, m := range members {
		if !outline.Declares(m.Name) {
			if known == nil {
				known = byFoldedName(slices.Concat(alsoKnown, outline.Names()))
			}
			if right, clash := known[guardrail.FoldKey(m.Name)]; clash && right != m.Name {
				return fmt.Errorf("%.100s: write it as %.100s", m.Name, right)
			}
		}
		if m.Value[0] == '{' || m.Value[0] == '[' {
			if err := respelled(m.Value, outline.Property(m.Name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func byFoldedName(names []string) map[string]string {
	folded := make(map[string]string, len(names))
	for _, name := range names {
		folded[guardrail.FoldKey(name)] = name
	}
	return folded
}
