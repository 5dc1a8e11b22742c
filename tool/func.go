package tool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"runtime"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// Func makes a tool of a function or a method value. The tool is named after
// it in snake_case, so GetItem becomes get_item, unless the [Name] option says
// otherwise. If fn cannot be a tool, registering the result fails with the reason.
//
// In is a struct (struct{} for no arguments) or a map. Its schema follows
// encoding/json, and these struct tags add to it:
//
//	description:"What the field is for."
//	default:"10"
//	enum:"asc,desc"
//	minimum, maximum, exclusiveMinimum, exclusiveMaximum, multipleOf
//	minLength, maxLength, pattern, format, minItems, maxItems, title
//
// On a slice, the tags about a single value apply to its elements. A tag that
// does not suit the field's type is an error.
//
// A type T can describe itself, wherever it is used, with one of these methods:
//
//	Enum() []T                    // its only values
//	JSONSchema() json.RawMessage  // its whole schema
//
// A type that has UnmarshalJSON and neither of them takes any JSON, and Func
// logs a warning, as it does for such a method with another signature.
//
// A [time.Time] is RFC 3339 text. A [time.Duration] is text such as "90s", in
// its tags too, or a number of nanoseconds.
//
// A field is required unless it is a pointer, has a default, or is marked
// omitempty or omitzero. Arguments are checked before fn runs. A number that
// is read into an interface value is a [json.Number], so none is rounded.
//
// An Out of string is returned as text, and a [Content] or [Result] as it is.
// Any other value is structured JSON, with an output schema from its type.
//
// An error or a panic in fn becomes a tool error, whose text the model reads.
// To fail the request itself, return a [*ProtocolError]. Calls may be
// concurrent, and fn should return when its context ends.
func Func[In, Out any](fn func(context.Context, In) (Out, error), description string, options ...Option) *Tool {
	c := config{def: service.Definition{Description: description}}
	c.take(options)
	goName, name := funcName(fn)
	c.def.Name = cmp.Or(c.def.Name, name)
	derived := c.def.InputSchema == nil
	input, err := c.derive(reflect.TypeFor[In](), reflect.TypeFor[Out]())
	if fn == nil {
		err = errors.New("the function is nil")
	}
	if err != nil {
		return &Tool{&parts{spec: service.Tool{Name: c.def.Name}, err: fmt.Errorf("%s cannot be a tool: %w", cmp.Or(c.def.Name, goName), err)}}
	}
	decode := decoder[In](input, derived)
	c.run = func(ctx context.Context, req *service.Request, ask service.Ask) (reply *service.Reply, err error) {
		defer survive(ctx, req, &reply, &err)
		in, err := decode(req.Args)
		if err != nil {
			return badArguments(req.Name, err), nil
		}
		ctx, end := within(ctx, req, ask)
		defer end()
		out, err := fn(ctx, in)
		if err != nil {
			return failure(ctx, err)
		}
		return encode(req.Name, out), nil
	}
	return c.finish()
}

// funcName returns a function's Go name, and a tool name unless it is anonymous.
func funcName(fn any) (goName, name string) {
	goName = runtime.FuncForPC(reflect.ValueOf(fn).Pointer()).Name()
	goName = strings.TrimSuffix(strings.ReplaceAll(goName, "[...]", ""), "-fm")
	last := goName[strings.LastIndex(goName, ".")+1:]
	if strings.Trim(strings.TrimPrefix(last, "func"), "0123456789") == "" {
		return cmp.Or(goName, "nil"), ""
	}
	return goName, names.Snake(last)
}

// derive fills in the schemas, and returns the one that guards the function.
func (c *config) derive(in, out reflect.Type) (*schema.Schema, error) {
	if c.def.Name == "" {
		return nil, errors.New("it is anonymous: add the option tool.Name")
	}
	if err := errors.Join(service.CheckName(c.def.Name), c.err, c.deriveInput(in), c.deriveOutput(out)); err != nil {
		return nil, err
	}
	return schema.Compile(c.def.InputSchema)
}

func (c *config) deriveInput(in reflect.Type) error {
	if c.def.InputSchema == nil {
		derived, warnings, err := schema.Derive(in, schema.Input)
		if err != nil {
			return fmt.Errorf("arguments: %w", err)
		}
		for _, w := range warnings {
			slog.Warn(w.Text, "tool", c.def.Name, "type", w.Type.String())
		}
		if root, _ := rawjson.Parse(derived); len(root.Without("description")) == 0 {
			derived = root.With("type", rawjson.Quote("object")).With("additionalProperties", json.RawMessage("true")).JSON()
		}
		c.def.InputSchema = derived
	}
	if root, _ := rawjson.Parse(c.def.InputSchema); root.Text("type") != "object" {
		return fmt.Errorf(`its arguments (%s) must be a struct or a map, with a schema of "type": "object"`, in)
	}
	return nil
}

func (c *config) deriveOutput(out reflect.Type) (err error) {
	if c.def.OutputSchema != nil && onlyContent(out) {
		return fmt.Errorf("it has an output schema, and its result (%s) is never structured: return a value or a tool.Result", out)
	}
	if c.def.OutputSchema != nil || onlyContent(out) || out == reflect.TypeFor[Result]() || out == reflect.TypeFor[*Result]() {
		return nil
	}
	derived, err := schema.For(out, schema.Output)
	if err != nil {
		return fmt.Errorf("result: %w", err)
	}
	if string(derived) != "{}" {
		c.def.OutputSchema = derived
	}
	return nil
}

// decoder returns the function that checks arguments and reads them, with
// their defaults, into a T. A derived schema bounds durations as numbers, so
// they are converted first; an author's schema describes them as they are sent.
func decoder[T any](s *schema.Schema, derived bool) func(json.RawMessage) (T, error) {
	unmarshal := json.Unmarshal
	if holdsInterface(reflect.TypeFor[T](), map[reflect.Type]bool{}) {
		unmarshal = unmarshalExactly
	}
	first, second := s.Complete, schema.TimesOf(reflect.TypeFor[T]()).Read
	if derived {
		first, second = second, first
	}
	return func(args json.RawMessage) (value T, err error) {
		if args, err = first(args); err != nil {
			return value, err
		}
		if args, err = second(args); err != nil {
			return value, err
		}
		if err = unmarshal(args, &value); err == nil {
			return value, nil
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return value, &schema.Error{Field: wrong.Field, Problem: fmt.Sprintf("%s does not fit in %s", wrong.Value, wrong.Type)}
		}
		if wrong, ok := errors.AsType[*time.ParseError](err); ok { // whose text quotes Go's layout
			example := time.Date(2026, time.January, 31, 9, 30, 0, 0, time.UTC).Format(wrong.Layout)
			return value, &schema.Error{Field: culprit[T](args), Problem: "must be a time such as " + example}
		}
		return value, &schema.Error{Field: culprit[T](args), Problem: err.Error()}
	}
}

// unmarshalExactly is slower than json.Unmarshal, which rounds the numbers
// that it reads into interface values.
func unmarshalExactly(data []byte, into any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return dec.Decode(into)
}

func holdsInterface(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return holdsInterface(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if holdsInterface(field.Type, seen) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}

// culprit finds the argument that its type's own Unmarshal method refused,
// which encoding/json does not report.
func culprit[T any](args json.RawMessage) string {
	members, _ := rawjson.Parse(args)
	for _, m := range members {
		if json.Unmarshal(rawjson.Object{m}.JSON(), new(T)) != nil {
			return m.Name
		}
	}
	return ""
}
