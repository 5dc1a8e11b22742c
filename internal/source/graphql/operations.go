package graphql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"

	"github.com/toolfab/toolfab/internal/source/webapi"
)

// fragments are those of all the files, by name.
type fragments map[string]ast.FragmentDefinitionList

// readOperations reads the user's files, which share their fragments.
func readOperations(ctx context.Context, set *webapi.Toolset, schema *ast.Schema) (all []operation, err error) {
	files, err := set.Spec.OperationFiles()
	if err != nil {
		return nil, err
	}
	shared := fragments{}
	// The schema's own file may lie among the operations.
	for _, file := range slices.DeleteFunc(files, func(file string) bool { return file == set.Spec.Schema }) {
		text, err := set.Read(ctx, file, "")
		if errors.Is(err, webapi.ErrTooLarge) {
			return nil, err
		}
		document, syntaxErr := parser.ParseQuery(&ast.Source{Name: file, Input: string(text)})
		if err = cmp.Or(err, nameStray(syntaxErr, text)); err != nil {
			set.LeaveOut(filepath.Base(file), err)
			continue
		}
		for _, fragment := range document.Fragments {
			shared[fragment.Name] = append(shared[fragment.Name], fragment)
		}
		for _, op := range document.Operations {
			all = append(all, operation{
				name: cmp.Or(op.Name, strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))),
				kind: op.Operation, description: describe(op, schema),
				build: func() (string, ast.ArgumentDefinitionList, error) { return shared.build(op, schema) },
			})
		}
	}
	return all, nil
}

func (f fragments) build(op *ast.OperationDefinition, schema *ast.Schema) (string, ast.ArgumentDefinitionList, error) {
	if op.Operation == ast.Subscription {
		return "", nil, errors.New("a subscription has no single result")
	}
	document := &ast.QueryDocument{Operations: ast.OperationList{op}}
	f.gather(document, op.SelectionSet, op.Position.Src)
	if faults := validator.ValidateWithRules(schema, document, nil); len(faults) > 0 {
		return "", nil, fmt.Errorf("it does not match the schema: %w", faults[0])
	}
	var variables ast.ArgumentDefinitionList
	for _, v := range op.VariableDefinitions {
		about := cmp.Or(v.Description, comment(v.Comment), usage(v.Variable, op.SelectionSet))
		variables = append(variables, &ast.ArgumentDefinition{Name: v.Variable, Description: about, Type: v.Type, DefaultValue: v.DefaultValue})
	}
	return format(document), variables, nil
}

// gather adds the fragments that a selection reaches, preferring those of its own file.
func (f fragments) gather(document *ast.QueryDocument, selections ast.SelectionSet, file *ast.Source) {
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			f.gather(document, s.SelectionSet, file)
		case *ast.InlineFragment:
			f.gather(document, s.SelectionSet, file)
		case *ast.FragmentSpread:
			if candidates := f[s.Name]; len(candidates) > 0 && document.Fragments.ForName(s.Name) == nil {
				fragment := candidates[max(0, slices.IndexFunc(candidates, func(c *ast.FragmentDefinition) bool { return c.Position.Src == file }))]
				document.Fragments = append(document.Fragments, fragment)
				f.gather(document, fragment.SelectionSet, fragment.Position.Src)
			}
		}
	}
}

// describe takes what is written above an operation, or else about its first field.
func describe(op *ast.OperationDefinition, schema *ast.Schema) string {
	about := cmp.Or(op.Description, comment(op.Comment))
	root := map[ast.Operation]*ast.Definition{ast.Query: schema.Query, ast.Mutation: schema.Mutation}[op.Operation]
	for _, selection := range op.SelectionSet {
		if f, ok := selection.(*ast.Field); ok && root != nil && root.Fields.ForName(f.Name) != nil {
			about = cmp.Or(about, root.Fields.ForName(f.Name).Description)
		}
	}
	return cmp.Or(about, strings.TrimSpace("Runs the GraphQL "+string(op.Operation)+" "+op.Name)+".")
}

func comment(group *ast.CommentGroup) string {
	if group == nil {
		return ""
	}
	var lines []string
	for _, c := range group.List {
		if !strings.HasPrefix(c.Text(), "import ") {
			lines = append(lines, strings.TrimSpace(c.Text()))
		}
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// usage finds the description of an argument that a variable is given to.
func usage(variable string, selections ast.SelectionSet) string {
	for _, selection := range selections {
		f, ok := selection.(*ast.Field)
		if !ok {
			continue
		}
		for _, argument := range f.Arguments {
			if argument.Value.Kind == ast.Variable && argument.Value.Raw == variable {
				return f.Definition.Arguments.ForName(argument.Name).Description
			}
		}
		if about := usage(variable, f.SelectionSet); about != "" {
			return about
		}
	}
	return ""
}
