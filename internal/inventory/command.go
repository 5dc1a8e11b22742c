package inventory

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/template"
	"github.com/toolfab/toolfab/internal/schema"
)

// A CommandTool is a command published as a tool.
type CommandTool struct {
	Title       string `yaml:"title"`
	Description string `yaml:"description"`
	// Args has a JSON Schema for each argument.
	Args json.RawMessage `yaml:"args"`

	// The arguments in Run, Stdin and the values of Env may hold {argument} placeholders.
	Run       []string          `yaml:"run" inv:"required,filled,template"`
	Stdin     string            `yaml:"stdin" inv:"template"`
	Env       map[string]string `yaml:"env" inv:"secret,template"`
	Templates Templates         `yaml:"-" json:",omitempty"`
	Cwd       string            `yaml:"cwd" inv:"path"`
	// AllowDash names the arguments that may start with -, or is true for all.
	AllowDash []string      `yaml:"allow_dash"`
	Timeout   time.Duration `yaml:"timeout"`
	MaxOutput Size          `yaml:"max_output" inv:"positive"`
	Output    string        `yaml:"output" enum:"auto,text,json"`

	ReadOnly    *bool    `yaml:"read_only"`
	Destructive *bool    `yaml:"destructive"`
	Idempotent  *bool    `yaml:"idempotent"`
	OpenWorld   *bool    `yaml:"open_world"`
	Tags        []string `yaml:"tags"`
	Private     bool     `yaml:"private"`
	OnAll       bool     `yaml:"on_all"`
	TaskSupport string   `yaml:"task_support" enum:"forbidden,optional,required"`
}

// InputSchema is the schema of all the arguments. Each is required unless it
// has a default, and no other is allowed.
func (t *CommandTool) InputSchema() json.RawMessage {
	args, _ := rawjson.Parse(t.Args)
	var required []string
	for _, arg := range args {
		if args.Object(arg.Name).Get("default") == nil {
			required = append(required, arg.Name)
		}
	}
	input := rawjson.Object{{Name: "type", Value: rawjson.Quote("object")}, {Name: "properties", Value: args.JSON()}}
	if required != nil {
		input = input.With("required", rawjson.Marshal(required))
	}
	return input.With("additionalProperties", json.RawMessage("false")).JSON()
}

// Words are the program's arguments.
func (t *CommandTool) Words() []template.Template {
	var words []template.Template
	for i := 1; i < len(t.Run); i++ {
		words = append(words, t.Templates.Of(fmt.Sprintf("run[%d]", i), t.Run[i]))
	}
	return words
}

// Input is what the program reads.
func (t *CommandTool) Input() template.Template { return t.Templates.Of("stdin", t.Stdin) }

func (t *CommandTool) check() error {
	args, err := t.checkArgs()
	if err != nil {
		return err
	}
	if len(t.Run) == 1 && strings.Contains(t.Run[0], " ") && !strings.ContainsAny(strings.SplitN(t.Run[0], " ", 2)[0], `/\`) {
		return fault("run", "is a list of a program and its arguments, as in [ls, -l]: no shell splits it")
	}
	program := t.Templates.Of("run[0]", t.Run[0])
	if t.Run[0] == "" || program.Names() != nil {
		return fault("run", "must start with a fixed program: a caller may not choose it")
	}
	t.Run[0] = program.Fill(nil) // it is plain text from here on, as the file's folder may hold braces
	for i, text := range append([]template.Template{t.Input()}, t.Words()...) {
		for _, name := range text.Names() {
			if !slices.Contains(args, name) {
				return fault([]string{"stdin", "run"}[min(i, 1)], "{%s} is not in args: add it, or write {{%[1]s}} for the plain text%s", name, names.Hint(name, args))
			}
		}
	}
	for _, name := range t.AllowDash {
		if name != "true" && name != "false" && !slices.Contains(args, name) {
			return fault("allow_dash", "%q is not in args%s", name, names.Hint(name, args))
		}
	}
	return nil
}

func (t *CommandTool) checkArgs() (names []string, err error) {
	args, err := rawjson.Parse(t.Args)
	if t.Args != nil && err != nil {
		return nil, fault("args", "expected a JSON Schema for each argument, as in {host: {type: string}}")
	}
	for _, arg := range args {
		if !template.IsName(arg.Name) {
			return nil, fault("args", "%q must start with a letter or _, and hold only letters, digits, - and _", arg.Name)
		}
		if !rawjson.IsObject(arg.Value) {
			return nil, fault("args", "%s: expected a JSON Schema, such as {type: string}", arg.Name)
		}
		if err := schema.CheckKeywords(arg.Value); err != nil {
			return nil, fault("args", "%s: %v", arg.Name, err)
		}
		names = append(names, arg.Name)
	}
	if _, err := schema.Compile(t.InputSchema()); err != nil {
		return nil, fault("args", "%v", err)
	}
	return names, nil
}
