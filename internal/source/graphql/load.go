// Package graphql makes a service of a GraphQL endpoint, with one tool for each
// of the user's operations, or else for each field of the schema's roots.
package graphql

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/formatter"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// Start returns at once, and loads the schema in the background.
func Start(config webapi.Config) *webapi.Service { return webapi.Start(service.GraphQL, config, load) }

// An operation is a query or mutation that is to become a tool.
type operation struct {
	name, description string
	kind              ast.Operation
	// build returns a valid document of one operation, and its variables.
	build func() (document string, variables ast.ArgumentDefinitionList, err error)
}

func load(ctx context.Context, set *webapi.Toolset) error {
	schema, err := loadSchema(ctx, set)
	if err != nil {
		return err
	}
	types, err := newTypes(schema, set.Spec.Scalars)
	if err != nil {
		return err
	}
	var operations []operation
	if set.Spec.Operations == nil {
		operations = rootFields(schema, set.Spec.API)
	} else if operations, err = readOperations(ctx, set, schema); err != nil {
		return err
	}
	set.Calls(set.Spec.GraphQL)
	client := &app.GraphQL{API: set.Client(set.Spec.GraphQL, set.Vault.Integration("", set.SignIn().Credential))}
	names := make([]string, len(operations))
	for i, op := range operations {
		names[i] = op.name
	}
	for i, original := range (modelapi.NameRule{Extra: "-"}).Assign(names, nil) {
		op := operations[i]
		name := set.Rename(original, op.name)
		if !set.Spec.Wants(inventory.Filter{Names: []string{name, original, op.name}, Tags: []string{string(op.kind)}}) {
			continue
		}
		if document, variables, err := op.build(); err != nil {
			set.LeaveOut(op.name, err)
		} else if err := set.Add(op.tool(name, types.input(variables), request{client, strings.Clone(document), op.kind == ast.Query, set.Limits.Depth}), original); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (op operation) tool(name string, input json.RawMessage, r request) webapi.Tool {
	t := service.NewTool(service.Definition{
		Name: strings.Clone(name), Description: op.description, InputSchema: input,
		Hints: service.Hints{ReadOnly: new(r.safe), Idempotent: new(r.safe), OpenWorld: new(true)},
	})
	t.Tags = []string{string(op.kind)}
	return webapi.Tool{Tool: t, Call: r.call}
}

func format(document *ast.QueryDocument) string {
	var text strings.Builder
	formatter.NewFormatter(&text, formatter.WithIndent(" "), formatter.WithoutDescription()).FormatQueryDocument(document)
	return text.String()
}

// A request sends a fixed document. A caller's values are only ever its variables.
type request struct {
	client   *app.GraphQL
	document string
	safe     bool
	maxDepth int
}

func (r request) call(ctx context.Context, args rawjson.Object) (*service.Reply, error) {
	client := app.GraphQL{API: webapi.Traced(ctx, r.client.API)}
	send := client.Mutate
	if r.safe {
		send = client.Query
	}
	var data json.RawMessage
	err := send(ctx, r.document, args.JSON(), &data)
	compact, valid := rawjson.Compact(data, r.maxDepth)
	failures, reported := errors.AsType[app.GraphQLErrors](err)
	switch {
	case reported:
		details := rawjson.Object{{Name: "errors", Value: rawjson.Marshal(failures)}}
		if valid {
			details = details.With("data", compact)
		}
		return service.Failure("%v\n%s", err, details.JSON()), nil
	case err != nil:
		return webapi.Failure(ctx, err)
	case !valid:
		return service.Text(string(data)), nil
	}
	return service.Structured(compact), nil
}
