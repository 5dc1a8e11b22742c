package builtin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const callName = "call_tool"

const callInput = `{"type":"object","properties":{` +
	`"name":{"type":"string","description":"The tool's name, as search_tools gave it."},` +
	`"arguments":{"type":"object","additionalProperties":true,"description":"Its arguments, as its inputSchema describes them."}` +
	`},"required":["name"],"additionalProperties":false}`

// callDefinition has no hints: the tool is as harmful as the one that it calls.
func callDefinition() *service.Tool {
	return service.NewTool(service.Definition{
		Name: callName, Description: "Run a tool that " + searchName + " found, and return its result.",
		InputSchema: json.RawMessage(callInput), Hints: service.Hints{Title: "Call a tool"},
	})
}

// call passes the call that its arguments describe to the chain. A wrong name is
// then only a wrong argument, which the model should read.
func (s *Service) call(ctx context.Context, req *service.Request) (*service.Reply, error) {
	name, args, err := unpack(req.Args)
	if err != nil {
		return service.Failure("%v", err), nil
	}
	route, err := s.Gateway.Onward(ctx, req, name)
	if err != nil {
		return service.Failure("%v", err), nil
	}
	inner := *req
	inner.Args = args
	reply, err := route.Handle(ctx, &inner)
	if err != nil && !route.Visible() {
		return service.Failure("%v", err), nil
	}
	return reply, err
}

// unpack leaves the inner arguments' bytes as they are, for the guards to judge.
func unpack(outer json.RawMessage) (name string, args json.RawMessage, err error) {
	members, _ := rawjson.Parse(outer) // with none, the name is missing
	name, args = members.Text("name"), members.Get("arguments")
	switch stray := members.Without("name", "arguments"); {
	case name == "":
		return "", nil, errors.New("call_tool needs the name of a tool: find one with search_tools")
	case len(stray) > 0:
		return "", nil, fmt.Errorf("call_tool takes only name and arguments: put %.100q inside arguments", stray[0].Name)
	case rawjson.IsNull(args):
		return name, nil, nil
	case !rawjson.IsObject(args):
		return "", nil, errors.New("the arguments of call_tool must be a JSON object, not text or a list")
	}
	return name, args, nil
}
