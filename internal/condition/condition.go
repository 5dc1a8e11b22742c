// Package condition compiles and evaluates the CEL expressions of rules.
package condition

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones of its own

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// costLimit is in CEL's units: about one for each step, or for ten bytes of text.
const costLimit = 100_000

// smallInput is the size up to which a condition with no loop needs no limit.
const smallInput = 2 << 10

// A Condition is a compiled expression. It is safe for concurrent use.
type Condition struct {
	Reads Reads
	// metered counts its cost, which takes longer than most conditions do. plain
	// does not, and is nil if the condition has a loop.
	metered, plain cel.Program
}

// Reads says what a condition looks at.
type Reads struct {
	// User includes Name (with the client's), Groups and Claims.
	User, Name, Groups, Claims, Tool, Args, Hosts, Now bool
	// Fields are the arguments that it names.
	Fields []string
	// Nested are the paths that it names inside them, as [options force].
	Nested [][]string
}

// PerCall reports whether the answer may differ between a caller's calls to one tool.
func (r Reads) PerCall() bool { return r.Args || r.Hosts || r.Now }

// Digest is the same for callers who do not differ in what is read.
func (r Reads) Digest(c service.Caller) [sha256.Size]byte {
	read := make([]byte, 0, 256)
	add := func(text string) { read = append(binary.AppendUvarint(read, uint64(len(text))), text...) }
	if r.Name {
		add(c.User)
		add(c.Client)
	}
	if r.Claims {
		add(string(c.Claims))
	}
	for i := 0; r.Groups && i < len(c.Groups); i++ {
		add(c.Groups[i])
	}
	return sha256.Sum256(read)
}

// An Input is what a condition sees. Its fields may not change once it has read them.
type Input struct {
	Caller        service.Caller
	Service, Name string
	// Tool is nil for a resource, and for a prompt that belongs to no tool.
	Tool *service.Tool
	Args rawjson.Object
	// Hosts is nil unless the tool selects devices.
	Hosts []string
	Now   time.Time

	// Each is filled in when it is first read, and serves the next condition too.
	args, claims object
}

// small reports whether a condition with no loop is cheap for these arguments.
func (in *Input) small() bool {
	size := 0
	for _, m := range in.Args {
		size += len(m.Name) + len(m.Value)
	}
	return size <= smallInput
}

// A Compiler compiles the conditions of one file. The zero value is ready.
type Compiler struct{ env *cel.Env }

func variables() map[string]*cel.Type {
	texts, object := cel.ListType(cel.StringType), cel.MapType(cel.StringType, cel.DynType)
	return map[string]*cel.Type{
		"user.name": cel.StringType, "user.groups": texts, "user.claims": object, "user.client": cel.StringType,
		"tool.service": cel.StringType, "tool.name": cel.StringType, "tool.tags": texts,
		"tool.read_only": cel.BoolType, "tool.destructive": cel.BoolType, "tool.idempotent": cel.BoolType, "tool.open_world": cel.BoolType,
		"args": object, "hosts": texts, "now": cel.TimestampType,
	}
}

// An Error is a fault in a condition's text. Line and Column count from one.
type Error struct {
	Line, Column int
	Problem      string
}

func (e *Error) Error() string {
	if e.Line > 1 {
		return fmt.Sprintf("line %d, column %d of the condition: %s", e.Line, e.Column, e.Problem)
	}
	return fmt.Sprintf("column %d of the condition: %s", e.Column, e.Problem)
}

// Compile parses and type-checks a condition.
func (c *Compiler) Compile(text string) (_ *Condition, err error) {
	if c.env == nil {
		options := []cel.EnvOption{
			cel.CrossTypeNumericComparisons(true), cel.DefaultUTCTimeZone(true), cel.OptionalTypes(), ext.Strings(), ext.Sets(), ext.Network(),
			cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
		}
		for name, kind := range variables() {
			options = append(options, cel.Variable(name, kind))
		}
		if c.env, err = cel.NewEnv(options...); err != nil {
			return nil, err
		}
	}
	if variable := inventoryVariable.FindString(text); variable != "" {
		return nil, fmt.Errorf(`%s is not expanded in a condition: write its value, or "$" + %q for that very text`, variable, variable[1:])
	}
	checked, issues := c.env.Compile(text)
	if issues.Err() != nil {
		return nil, explain(text, issues.Errors()[0])
	}
	if kind := checked.OutputType(); !kind.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("the condition gives a %s, and must give true or false", kind)
	}
	compiled := &Condition{Reads: readsOf(checked.NativeRep())}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(loadZoneOnce)}
	if loops := ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.ComprehensionKind)); len(loops) == 0 {
		if compiled.plain, err = c.env.Program(checked, options...); err != nil {
			return nil, err
		}
	}
	if compiled.metered, err = c.env.Program(checked, append(options, cel.CostLimit(costLimit))...); err != nil {
		return nil, err
	}
	return compiled, nil
}

func readsOf(tree *ast.AST) (r Reads) {
	for _, reference := range tree.ReferenceMap() {
		switch name := reference.Name; {
		case strings.HasPrefix(name, "user."):
			r.User, r.Groups, r.Claims = true, r.Groups || name == "user.groups", r.Claims || name == "user.claims"
			r.Name = r.Name || name == "user.name" || name == "user.client"
		case strings.HasPrefix(name, "tool."):
			r.Tool = true
		default:
			r.Args, r.Hosts, r.Now = r.Args || name == "args", r.Hosts || name == "hosts", r.Now || name == "now"
		}
	}
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch path := pathOf(e); {
		case len(path) == 1 && !slices.Contains(r.Fields, path[0]):
			r.Fields = append(r.Fields, path[0])
		case len(path) > 1 && !slices.ContainsFunc(r.Nested, func(known []string) bool { return slices.Equal(known, path) }):
			r.Nested = append(r.Nested, path)
		}
	}))
	return r
}

// pathOf returns [x y] for args.x.y, and nil for what is no part of args.
func pathOf(e ast.Expr) []string {
	object, key := selection(e)
	if object == nil {
		return nil
	}
	if object.AsIdent() == "args" {
		return []string{key}
	}
	if above := pathOf(object); above != nil {
		return append(above, key)
	}
	return nil
}

// selection splits a.x, a.?x, a["x"] or "x" in a. For anything else it returns nil.
func selection(e ast.Expr) (ast.Expr, string) {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().Operand(), e.AsSelect().FieldName()
	}
	if e.Kind() != ast.CallKind || len(e.AsCall().Args()) != 2 {
		return nil, ""
	}
	object, key := e.AsCall().Args()[0], e.AsCall().Args()[1]
	switch e.AsCall().FunctionName() {
	case operators.In:
		object, key = key, object
	case operators.Index, operators.OptIndex, operators.OptSelect:
	default:
		return nil, ""
	}
	if text, ok := key.AsLiteral().(types.String); ok {
		return object, string(text)
	}
	return nil, ""
}

// loadZoneOnce loads the zone of now.getHours("Europe/Berlin") and its like at
// compile time. CEL would read it from disk at each call, and find a wrong name only then.
func loadZoneOnce(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok || !strings.HasSuffix(call.OverloadID(), "_with_tz") {
		return step, nil
	}
	literal, ok := call.Args()[1].(interpreter.InterpretableConst)
	if !ok {
		return step, nil
	}
	name, _ := literal.Value().Value().(string)
	if strings.Contains(name, ":") { // an offset
		return step, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, fmt.Errorf("%q is no time zone such as Europe/Berlin or +01:00", name)
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), func(args ...ref.Val) ref.Val {
		at, ok := args[0].(types.Timestamp)
		if !ok {
			return types.MaybeNoSuchOverloadErr(args[0])
		}
		return types.Timestamp{Time: at.In(zone)}.Receive(call.Function(), "", nil)
	}), nil
}

// Holds evaluates the condition.
func (c *Condition) Holds(in *Input) (bool, error) {
	program := c.metered
	if c.plain != nil && (!c.Reads.Args || in.small()) {
		program = c.plain
	}
	value, _, err := program.Eval((*activation)(in))
	if err != nil {
		return false, reword(err)
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("it gave a %s, not true or false", value.Type().TypeName())
	}
	return bool(holds), nil
}
