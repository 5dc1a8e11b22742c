package graphql

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/toolfab/toolfab/internal/inventory"
)

const (
	defaultDepth = 2
	// mostFields bounds a default selection, whatever its depth.
	mostFields = 200
)

// rootFields makes an operation of each query field, and on request of each mutation.
func rootFields(schema *ast.Schema, spec inventory.API) (all []operation) {
	add := func(kind ast.Operation, root *ast.Definition) {
		for _, f := range root.Fields {
			if strings.HasPrefix(f.Name, "__") {
				continue
			}
			op := operation{name: f.Name, kind: kind, description: cmp.Or(f.Description, fmt.Sprintf("Runs the GraphQL %s %s.", kind, f.Name))}
			if kind == ast.Mutation && schema.Query != nil && schema.Query.Fields.ForName(f.Name) != nil {
				op.name += "_mutation"
			}
			op.build = func() (string, ast.ArgumentDefinitionList, error) {
				return fieldDocument(schema, kind, f, cmp.Or(spec.Depth, defaultDepth)), f.Arguments, nil
			}
			all = append(all, op)
		}
	}
	if schema.Query != nil {
		add(ast.Query, schema.Query)
	}
	if schema.Mutation != nil && spec.Mutations {
		add(ast.Mutation, schema.Mutation)
	}
	return all
}

func fieldDocument(schema *ast.Schema, kind ast.Operation, f *ast.FieldDefinition, depth int) string {
	op, root := &ast.OperationDefinition{Operation: kind, Name: f.Name}, &ast.Field{Name: f.Name}
	for _, argument := range f.Arguments {
		// A variable that may be absent leaves the default to the server.
		t := *argument.Type
		t.NonNull = t.NonNull && argument.DefaultValue == nil
		op.VariableDefinitions = append(op.VariableDefinitions, &ast.VariableDefinition{Variable: argument.Name, Type: &t})
		root.Arguments = append(root.Arguments, &ast.Argument{Name: argument.Name, Value: &ast.Value{Kind: ast.Variable, Raw: argument.Name}})
	}
	op.SelectionSet = ast.SelectionSet{root}
	if t := schema.Types[f.Type.Name()]; !t.IsLeafType() {
		s := selector{schema: schema, left: mostFields, pending: []opening{{&root.SelectionSet, t, depth, nil}}}
		s.fill()
	}
	return format(&ast.QueryDocument{Operations: ast.OperationList{op}})
}

// A selector chooses fields level by level, so that the nearest come first.
type selector struct {
	schema  *ast.Schema
	left    int
	pending []opening
}

// An opening is a selection set that is still empty.
type opening struct {
	set   *ast.SelectionSet
	t     *ast.Definition
	depth int
	// attach adds the set's field to its parent, once it has something to hold.
	attach func()
}

func (s *selector) fill() {
	for ; len(s.pending) > 0 && s.left > 0; s.pending = s.pending[1:] {
		o := s.pending[0]
		if s.left--; o.attach != nil {
			o.attach()
		}
		if o.t.Kind == ast.Union {
			s.members(o)
		} else {
			s.fields(o)
		}
		// A set may not be empty, and the limit on fields may cut off those still queued.
		if o.t.IsAbstractType() || len(*o.set) == 0 {
			*o.set = slices.Insert(*o.set, 0, ast.Selection(&ast.Field{Name: "__typename"}))
		}
	}
}

func (s *selector) fields(o opening) {
	for _, f := range o.t.Fields {
		t, field, depth := s.schema.Types[f.Type.Name()], &ast.Field{Name: f.Name}, o.depth-1
		if wraps(o.t, f) {
			depth = o.depth
		}
		switch attach := func() { *o.set = append(*o.set, field) }; {
		case !selectable(f) || s.left == 0 || t == s.schema.Query:
		case t.IsLeafType():
			s.left--
			attach()
		case depth > 0 && !paged(f) && (f.Name != "edges" || o.t.Fields.ForName("nodes") == nil):
			s.pending = append(s.pending, opening{&field.SelectionSet, t, depth, attach})
		}
	}
}

// members selects the plain fields of each type in a union. Two fields of one
// name must have one type, so a later one that differs gets an alias.
func (s *selector) members(o opening) {
	shapes := map[string]string{}
	share := max(s.left/max(len(o.t.Types), 1), 1)
	for _, member := range s.schema.GetPossibleTypes(o.t) {
		fragment := &ast.InlineFragment{TypeCondition: member.Name}
		for _, f := range member.Fields {
			if !selectable(f) || !s.schema.Types[f.Type.Name()].IsLeafType() || s.left == 0 || len(fragment.SelectionSet) == share {
				continue
			}
			field := &ast.Field{Name: f.Name}
			if shapes[f.Name] = cmp.Or(shapes[f.Name], f.Type.String()); shapes[f.Name] != f.Type.String() {
				field.Alias = f.Name + "_" + member.Name
			}
			fragment.SelectionSet, s.left = append(fragment.SelectionSet, field), s.left-1
		}
		if len(fragment.SelectionSet) > 0 {
			*o.set = append(*o.set, fragment)
		}
	}
}

func selectable(f *ast.FieldDefinition) bool {
	needs := func(a *ast.ArgumentDefinition) bool { return a.Type.NonNull && a.DefaultValue == nil }
	return !strings.HasPrefix(f.Description, deprecation) && !strings.HasPrefix(f.Name, "__") && !slices.ContainsFunc(f.Arguments, needs)
}

// paged reports whether a field is a list that wants a page size. Without one a
// server either refuses it or sends everything.
func paged(f *ast.FieldDefinition) bool {
	return slices.ContainsFunc(f.Arguments, func(a *ast.ArgumentDefinition) bool {
		return a.DefaultValue == nil && slices.Contains([]string{"first", "last", "limit"}, a.Name)
	})
}

// wraps reports whether a field is only the plumbing of a Relay connection,
// which does not count as a level.
func wraps(parent *ast.Definition, f *ast.FieldDefinition) bool {
	return strings.HasSuffix(parent.Name, "Connection") && (f.Name == "nodes" || f.Name == "edges" || f.Name == "pageInfo") ||
		strings.HasSuffix(parent.Name, "Edge") && f.Name == "node"
}
