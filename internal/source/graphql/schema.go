package graphql

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/gqlerror"
	"github.com/vektah/gqlparser/v2/parser"
	"github.com/vektah/gqlparser/v2/validator"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

func loadSchema(ctx context.Context, set *webapi.Toolset) (*ast.Schema, error) {
	name := webapi.Shown(cmp.Or(set.Spec.Schema, set.Spec.GraphQL))
	text, err := schemaText(ctx, set)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		if text, err = introspectionToSDL(text); err != nil {
			return nil, fmt.Errorf("%s is no GraphQL schema: %w", name, err)
		}
	}
	document, err := parser.ParseSchemas(validator.Prelude, &ast.Source{Name: name, Input: string(text)})
	if err != nil {
		return nil, fmt.Errorf("%s is no GraphQL schema: %w", name, nameStray(err, text))
	}
	tolerate(document)
	schema, err := validator.ValidateSchemaDocument(document)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %w", err)
	}
	if schema.Query == nil && schema.Mutation == nil {
		return nil, fmt.Errorf("%s is no GraphQL schema: it has neither a Query nor a Mutation type", name)
	}
	return schema, nil
}

func schemaText(ctx context.Context, set *webapi.Toolset) ([]byte, error) {
	if set.Spec.Schema != "" {
		return set.Read(ctx, set.Spec.Schema, set.Spec.GraphQL)
	}
	client := app.GraphQL{API: set.Client(set.Spec.GraphQL, set.Vault.Lister(ctx, set.SignIn().Credential))}
	client.Retries, client.MaxResponse = -1, set.Remaining()
	var data json.RawMessage
	err := client.Query(ctx, withDeprecatedInputs(introspectionQuery), nil, &data)
	if queryRefused(err) {
		err = client.Query(ctx, introspectionQuery, nil, &data)
	}
	switch {
	case errors.Is(err, app.ErrTooLarge):
		return nil, fmt.Errorf("the schema is larger than %d bytes (limits.document)", set.Limits.Document)
	case err != nil:
		return nil, fmt.Errorf("cannot ask the endpoint for its schema (the key schema names a file instead): %w", err)
	}
	return set.Count(set.Spec.GraphQL, data)
}

// queryRefused reports whether a server may have objected to the query itself.
func queryRefused(err error) bool {
	if status, ok := errors.AsType[*app.StatusError](err); ok {
		return !slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests}, status.StatusCode)
	}
	_, reported := errors.AsType[app.GraphQLErrors](err)
	return reported
}

// deprecation starts the description of a field that should not be used.
const deprecation = "Deprecated."

// tolerate removes what real schemas get wrong and no client depends on: the
// uses of directives, fields that are declared twice, and repeats of the
// built-in scalars. GitHub's schema would not load otherwise.
func tolerate(document *ast.SchemaDocument) {
	for _, root := range slices.Concat(document.Schema, document.SchemaExtension) {
		root.Directives = nil
	}
	document.Definitions = slices.DeleteFunc(document.Definitions, func(t *ast.Definition) bool { return !t.BuiltIn && builtIn(t.Name) })
	for _, t := range slices.Concat(document.Definitions, document.Extensions) {
		t.Directives = t.Directives.ForNames("oneOf")
		for _, value := range t.EnumValues {
			value.Directives = nil
		}
		t.Fields = plainFields(t.Fields)
	}
}

func plainFields(fields ast.FieldList) (plain ast.FieldList) {
	seen := make(map[string]bool, len(fields))
	for _, f := range fields {
		if f.Directives.ForName("deprecated") != nil {
			f.Description = strings.TrimSpace(deprecation + " " + f.Description)
		}
		f.Directives = nil
		for _, argument := range f.Arguments {
			argument.Directives = nil
		}
		if !seen[f.Name] {
			seen[f.Name], plain = true, append(plain, f)
		}
	}
	return plain
}

func builtIn(name string) bool { return jsonType(name) != "" || strings.HasPrefix(name, "__") }

// nameStray adds the character to a syntax error that calls it only <Invalid>.
// It is often one that cannot be seen, such as a no-break space from a web page.
func nameStray(err error, text []byte) error {
	syntax, ok := errors.AsType[*gqlerror.Error](err)
	if !ok || !strings.HasSuffix(syntax.Message, "<Invalid>") || len(syntax.Locations) == 0 {
		return err
	}
	at, number := syntax.Locations[0], 0
	for line := range strings.Lines(string(text)) {
		if number++; number != at.Line {
			continue
		}
		if characters := []rune(line); at.Column >= 1 && at.Column <= len(characters) {
			return fmt.Errorf("%w, at the character %#U", err, characters[at.Column-1])
		}
	}
	return err
}
