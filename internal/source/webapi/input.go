package webapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// BadArguments is the reply to arguments that cannot be sent.
func BadArguments(err error) *service.Reply {
	return service.Refuse(service.BadArguments, "invalid arguments: %v", err)
}

// An input checks the arguments of one tool.
type input struct {
	schema  *schema.Schema // nil if the validator refuses it: the API then judges alone
	outline schema.Outline
}

func compileInput(t *service.Tool, log *slog.Logger) *input {
	in := &input{outline: schema.NewOutline(t.InputSchema())}
	var err error
	if in.schema, err = schema.Compile(t.InputSchema()); err != nil {
		log.Warn("the schema cannot be checked, so only the API judges this tool's arguments", "tool", t.Name, "error", err)
	}
	return in
}

func (in *input) accept(raw json.RawMessage, nullIsAbsent []string) (rawjson.Object, error) {
	if rawjson.IsNull(raw) {
		raw = json.RawMessage("{}")
	}
	args, err := rawjson.Parse(in.outline.PlainIntegers(bytes.TrimSpace(raw)))
	if err != nil {
		return nil, errors.New("they must be a JSON object, with each name once")
	}
	args = slices.DeleteFunc(args, func(m rawjson.Member) bool { return rawjson.IsNull(m.Value) && slices.Contains(nullIsAbsent, m.Name) })
	if in.schema != nil {
		err = in.schema.Validate(args.JSON())
	}
	return args, err
}
