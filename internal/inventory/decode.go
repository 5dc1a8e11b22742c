package inventory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/base/yamljson"
	"github.com/toolfab/toolfab/internal/condition"
	"github.com/toolfab/toolfab/internal/service"
)

// A decoder fills structs from a YAML tree.
type decoder struct {
	file, dir  string
	vars       *variables
	expanded   map[string]bool
	templates  []placed
	private    []string // the files of the keys with that flag
	rulesOnly  bool
	conditions condition.Compiler
}

// A place is where a value stands, with the tags that hold there.
type place struct {
	field
	path string
	line int
}

func (p place) entry(key *yaml.Node) place { return place{p.field, join(p.path, key.Value), key.Line} }

func (d *decoder) errorf(at place, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	if at.path != "" {
		message = at.path + ": " + message
	}
	return &Error{Position{d.file, at.line}, message}
}

func (d *decoder) value(n *yaml.Node, v reflect.Value, at place) error {
	switch kind := v.Kind(); {
	case isRaw(v.Type()):
		return d.raw(n, v, at)
	case v.Type() == reflect.TypeFor[Hints]() && n.Kind != yaml.MappingNode:
		return d.hintList(n, v.Addr().Interface().(*Hints), at)
	case v.Type() == reflect.TypeFor[*Sandbox]() && n.Kind == yaml.ScalarNode:
		return d.toggle(n, v, at)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return d.value(n, v.Elem(), at)
	case kind == reflect.Slice:
		return d.list(n, v, at)
	case kind != reflect.Struct && kind != reflect.Map:
		return d.scalar(n, v, at)
	case n.Kind != yaml.MappingNode && !yamljson.IsNull(n):
		return d.errorf(at, "expected keys and values, as in {key: value}, but found %s", describe(n))
	case kind == reflect.Map:
		return d.mapping(n, v, at)
	}
	return d.structure(n, v, at)
}

// raw keeps a value as JSON. Only a text with the flag "variable" is expanded.
func (d *decoder) raw(n *yaml.Node, v reflect.Value, at place) error {
	value := yamljson.Encode(n)
	if at.has("variable") && bytes.Contains(value, []byte("${")) {
		if n.Kind != yaml.ScalarNode {
			return d.errorf(at, "a variable must be in a single value, not in a list or in keys and values: put the whole JSON in the variable")
		}
		text, err := d.vars.expand(n.Value, 0)
		if err != nil && !d.rulesOnly {
			return d.errorf(at, "%v", err)
		} else if err != nil {
			text = secret.Hidden
		}
		value, d.expanded[at.path] = rawjson.Quote(text), text != strings.ReplaceAll(n.Value, "$${", "${")
	}
	v.SetBytes(value)
	return nil
}

// toggle reads true as a struct with no keys, and false as none.
func (d *decoder) toggle(n *yaml.Node, v reflect.Value, at place) error {
	var on bool
	err := d.scalar(n, reflect.ValueOf(&on).Elem(), at)
	if on {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return err
}

// hintList reads hints as a selector has them: those that are listed hold, and the others do not.
func (d *decoder) hintList(n *yaml.Node, h *Hints, at place) error {
	var listed []service.Hint
	at.enum = keysWith(fieldsOf(reflect.TypeFor[Hints]()), "")
	err := d.list(n, reflect.ValueOf(&listed).Elem(), at)
	has := func(hint service.Hint) *bool { return new(slices.Contains(listed, hint)) }
	*h = Hints{has(service.ReadOnly), has(service.Destructive), has(service.Idempotent), has(service.OpenWorld)}
	return err
}

// skips reports whether a key is of no use to [LoadRules].
func (d *decoder) skips(path string) bool {
	return d.rulesOnly && path != "gateway" && !strings.HasPrefix(path, "limits") && !strings.HasPrefix(path+".", "gateway.tools.") &&
		!strings.HasPrefix(path+".", "gateway.toolsets.")
}

func isEmpty(n *yaml.Node) bool { return yamljson.IsNull(n) || n.Value == "" && len(n.Content) == 0 }

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "keys and values"
	case yaml.SequenceNode:
		return "a list"
	}
	return "a single value"
}

func (d *decoder) list(n *yaml.Node, v reflect.Value, at place) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if yamljson.IsNull(item) && v.Type().Elem().Kind() == reflect.Struct {
			return d.errorf(place{path: at.path, line: item.Line}, "has an empty entry: fill it in, or remove it")
		}
		if err := d.value(item, v.Index(i), place{at.field, fmt.Sprintf("%s[%d]", at.path, i), item.Line}); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, at place) error {
	v.Set(reflect.MakeMap(v.Type()))
	for key, value := range yamljson.Entries(n) {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.value(value, item, at.entry(key)); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(key.Value).Convert(v.Type().Key()), item)
	}
	return nil
}

func (d *decoder) structure(n *yaml.Node, v reflect.Value, at place) error {
	parts := partsOf(v)
	for _, part := range parts {
		d.prepare(part, at)
	}
	fields, present, earlier := fieldsOf(v.Type()), map[string]place{}, len(d.templates)
	for key, value := range yamljson.Entries(n) {
		i := slices.IndexFunc(fields, func(f field) bool { return f.key == key.Value })
		if i < 0 {
			return d.errorf(place{path: at.path, line: key.Line}, "unknown key %q%s", key.Value, keyHint(key.Value, fields))
		}
		here := at.entry(key)
		here.field = fields[i]
		here.flags = slices.Concat(here.flags, inherited(at.flags))
		if here.has("condition") && yamljson.HasOwnTag(value) {
			return d.errorf(here, "YAML drops a ! at the start of a value: put the whole condition in 'single quotes'")
		}
		if isEmpty(value) && (here.has("filled") || here.has("kind")) {
			return d.errorf(here, "is empty: give it a value, or remove the key")
		}
		if yamljson.IsNull(value) || d.skips(here.path) {
			continue
		}
		present[key.Value] = here
		if err := d.value(value, v.FieldByIndex(here.index), here); err != nil {
			return err
		}
	}
	d.giveTemplates(v, at, earlier)
	if err := d.checkKeys(fields, present, at); err != nil {
		return err
	}
	for _, part := range parts {
		if err := d.check(part); err != nil {
			return d.locate(err, present, at)
		}
	}
	return nil
}

func (d *decoder) check(part reflect.Value) error {
	switch part := part.Addr().Interface().(type) {
	case *Scope:
		return part.compile(&d.conditions)
	case *Requirement:
		return part.compile(&d.conditions)
	case checker:
		return part.check()
	}
	return nil
}

// inherited picks the flags that hold for all that is inside a field.
func inherited(flags []string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(f string) bool { return f != "literal" && f != "secret" })
}

// partsOf lists a struct's inline structs, and then the struct itself.
func partsOf(v reflect.Value) []reflect.Value {
	var parts []reflect.Value
	for f := range v.Type().Fields() {
		if f.Tag.Get("yaml") == ",inline" {
			parts = append(parts, partsOf(v.FieldByIndex(f.Index))...)
		}
	}
	return append(parts, v)
}

func (d *decoder) prepare(v reflect.Value, at place) {
	if s, ok := v.Addr().Interface().(defaulter); ok {
		s.setDefaults()
	}
	for f := range v.Type().Fields() {
		if f.Type == reflect.TypeFor[Position]() {
			v.FieldByIndex(f.Index).Set(reflect.ValueOf(Position{d.file, at.line}))
		}
	}
}

func (d *decoder) checkKeys(fields []field, present map[string]place, at place) error {
	absent := func(key string) bool { return present[key].line == 0 }
	if required := keysWith(fields, "required"); slices.ContainsFunc(required, absent) {
		return d.errorf(at, "the key %q is missing", required[slices.IndexFunc(required, absent)])
	}
	kinds := keysWith(fields, "kind")
	switch found := slices.DeleteFunc(slices.Clone(kinds), absent); {
	case len(kinds) > 0 && len(found) == 0:
		return d.errorf(at, "needs one of these keys: %s", strings.Join(kinds, ", "))
	case len(found) > 1:
		return d.errorf(at, "has both %s and %s: keep one", found[0], found[1])
	}
	return nil
}

// locate gives a line to the error of a [checker].
func (d *decoder) locate(err error, present map[string]place, at place) error {
	if _, located := errors.AsType[*Error](err); located {
		return err
	}
	if e, ok := errors.AsType[*keyError](err); ok {
		at = place{path: join(at.path, e.key), line: cmp.Or(present[e.key].line, at.line)}
	}
	return d.errorf(at, "%v", err)
}

// keyHint names the nearest valid key, or else where the key belongs.
func keyHint(key string, fields []field) string {
	keys := keysWith(fields, "")
	if hint := names.Hint(key, keys); hint != "" {
		return hint
	}
	hint := ". The keys here are: " + strings.Join(keys, ", ")
	if home, ok := homeOf(reflect.TypeFor[Inventory](), "", key); ok {
		return ", which belongs under " + cmp.Or(home, "no other key") + hint
	}
	return hint
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, at place) error {
	if n.Kind != yaml.ScalarNode {
		return d.errorf(at, "expected a single value but found %s: put quotes around text that starts with { or [, or has a colon", describe(n))
	}
	text := n.Value
	if !at.has("literal") {
		var err error
		if text, err = d.vars.expand(text, 0); err != nil {
			return d.errorf(at, "%v", err)
		}
		if text != n.Value {
			d.expanded[at.path] = true
		}
		if text != n.Value && at.has("template") {
			t, _ := d.vars.template(n.Value) // it has just been expanded
			d.templates = append(d.templates, placed{at.path, t})
		}
	}
	if at.has("path") {
		text = resolvePath(d.dir, text)
	}
	if at.has("private") {
		d.private = append(d.private, text)
	}
	err := setScalar(v, text, at.field)
	switch {
	case err == nil:
		return nil
	case at.has("secret"):
		return d.errorf(at, "%v", err)
	}
	// The text as written, since a variable's value may be a secret.
	return d.errorf(at, "%.60q %v", n.Value, err)
}

func setScalar(v reflect.Value, text string, f field) error {
	switch v.Kind() {
	case reflect.String:
		if len(f.enum) > 0 && !slices.Contains(f.enum, text) {
			return fmt.Errorf("is not one of %s%s", strings.Join(f.enum, ", "), names.Hint(text, f.enum))
		}
		if text == "" && (f.has("filled") || f.has("kind")) {
			return errors.New("is empty: give it a value")
		}
		v.SetString(text)
	case reflect.Bool:
		i := slices.Index([]string{"true", "false", "yes", "no", "on", "off"}, strings.ToLower(text))
		if i < 0 {
			return errors.New("is neither true nor false")
		}
		if i%2 != 0 && f.has("kind") {
			return errors.New("can only be true: remove the entry, or give it another kind")
		}
		v.SetBool(i%2 == 0)
	case reflect.Float64:
		x, ok := parseAmount(text)
		if !ok {
			return errors.New("is not a number of zero or more")
		}
		v.SetFloat(x)
	default:
		n, err := parseInt(v.Type(), text)
		if err != nil {
			return err
		}
		v.SetInt(n)
	}
	if f.has("positive") && v.IsZero() {
		return errors.New("must be more than zero")
	}
	return nil
}

func parseInt(t reflect.Type, text string) (int64, error) {
	switch {
	case isDuration(t):
		d, err := ParseDuration(text)
		return int64(d), err
	case isSize(t):
		return parseSize(text)
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, t.Bits())
	if err != nil || n < 0 {
		return 0, errors.New("is not a whole number of zero or more")
	}
	return n, nil
}

func parseAmount(text string) (float64, bool) {
	x, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
	return x, err == nil && x >= 0 && x < math.MaxInt64
}

// ParseDuration reads a time such as 500ms, 1h30m or 7d. A bare number is in
// seconds. Its error is the rest of a sentence that starts with the text.
func ParseDuration(text string) (time.Duration, error) {
	number, unit := text, time.Second
	if days, ok := strings.CutSuffix(text, "d"); ok {
		number, unit = days, 24*time.Hour
	}
	if x, ok := parseAmount(number); ok && x*float64(unit) < math.MaxInt64 {
		return time.Duration(x * float64(unit)), nil
	}
	if d, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); err == nil && d >= 0 {
		return d, nil
	}
	return 0, errors.New("is not a time such as 30s, 5m, 12h or 7d")
}

func parseSize(text string) (int64, error) {
	number := strings.TrimRight(strings.ToLower(text), "kmgib")
	units := map[string]float64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
	unit := units[strings.TrimPrefix(strings.ToLower(text), number)]
	if x, ok := parseAmount(number); ok && unit > 0 && x*unit < math.MaxInt {
		return int64(x * unit), nil
	}
	return 0, errors.New("is not a size such as 4096, 512KiB or 16MB")
}

func resolvePath(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if path == "" || filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	return filepath.Join(dir, path)
}

// A field is a key of the format.
type field struct {
	key   string
	index []int
	typ   reflect.Type
	flags []string
	enum  []string
}

func (f field) has(flag string) bool { return slices.Contains(f.flags, flag) }

// fieldsOf lists a struct's keys in order, those of inline structs included.
func fieldsOf(t reflect.Type) []field {
	var fields []field
	for f := range t.Fields() {
		switch key := f.Tag.Get("yaml"); key {
		case "", "-":
		case ",inline":
			for _, inner := range fieldsOf(f.Type) {
				inner.index = slices.Concat(f.Index, inner.index)
				fields = append(fields, inner)
			}
		default:
			fields = append(fields, field{key, f.Index, f.Type, split(f.Tag.Get("inv")), split(f.Tag.Get("enum"))})
		}
	}
	return fields
}

func split(tag string) []string {
	return strings.FieldsFunc(tag, func(r rune) bool { return r == ',' })
}

// keysWith lists the keys that have a flag, or all of them for "".
func keysWith(fields []field, flag string) []string {
	var keys []string
	for _, f := range fields {
		if flag == "" || f.has(flag) {
			keys = append(keys, f.key)
		}
	}
	return keys
}

// homeOf finds the section under t in which a key is valid.
func homeOf(t reflect.Type, section, key string) (string, bool) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return homeOf(t.Elem(), section, key)
	case reflect.Map:
		return homeOf(t.Elem(), join(section, "<name>"), key)
	case reflect.Struct:
		fields := fieldsOf(t)
		if slices.Contains(keysWith(fields, ""), key) {
			return section, true
		}
		for _, f := range fields {
			if home, ok := homeOf(f.typ, join(section, f.key), key); ok {
				return home, true
			}
		}
	}
	return "", false
}

func join(section, key string) string {
	if section == "" {
		return key
	}
	return section + "." + key
}

func isDuration(t reflect.Type) bool { return t == reflect.TypeFor[time.Duration]() }
func isSize(t reflect.Type) bool     { return t == reflect.TypeFor[Size]() }
func isRaw(t reflect.Type) bool      { return t == reflect.TypeFor[json.RawMessage]() }
