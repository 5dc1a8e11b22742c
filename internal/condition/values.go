package condition

import (
	"encoding/json"
	"strconv"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// An activation gives CEL the values of an input, each when it is read.
type activation Input

func (*activation) Parent() interpreter.Activation { return nil }

func (a *activation) ResolveName(name string) (any, bool) {
	switch name {
	case "user.name":
		return types.String(a.Caller.User), true
	case "user.groups":
		return types.NewStringList(types.DefaultTypeAdapter, a.Caller.Groups), true
	case "user.claims":
		if a.claims.members == nil && rawjson.IsObject(a.Caller.Claims) {
			a.claims.members, _ = rawjson.Parse(a.Caller.Claims)
		}
		return &a.claims, true
	case "user.client":
		return types.String(a.Caller.Client), true
	case "tool.service":
		return types.String(a.Service), true
	case "tool.name":
		return types.String(a.Name), true
	case "tool.tags":
		if a.Tool == nil {
			return types.NewStringList(types.DefaultTypeAdapter, nil), true
		}
		return types.NewStringList(types.DefaultTypeAdapter, a.Tool.Tags), true
	case "args":
		a.args.members = a.Args
		return &a.args, true
	case "hosts":
		if a.Hosts == nil {
			return types.NewErr("this tool selects no hosts"), true
		}
		return types.NewStringList(types.DefaultTypeAdapter, a.Hosts), true
	case "now":
		return types.Timestamp{Time: a.Now.UTC()}, true
	}
	hint, ok := strings.CutPrefix(name, "tool.")
	return types.Bool(ok && a.Tool != nil && a.Tool.Is(service.Hint(hint))), ok
}

// jsonValues turns JSON into CEL's values one level at a time, so that a large
// argument costs nothing unless it is read.
type jsonValues struct{}

func (jsonValues) NativeToValue(native any) ref.Val {
	if raw, ok := native.(json.RawMessage); ok {
		return jsonValue(raw)
	}
	return types.DefaultTypeAdapter.NativeToValue(native)
}

func jsonValue(raw json.RawMessage) ref.Val {
	switch rawjson.TypeOf(raw) {
	case "object":
		members, _ := rawjson.Parse(raw)
		return &object{members: members}
	case "array":
		elements, _ := rawjson.Elements(raw)
		return types.NewDynamicList(jsonValues{}, elements)
	case "string":
		text, _ := rawjson.Unquote(raw)
		return types.String(text)
	case "boolean":
		return types.Bool(raw[0] == 't')
	case "number":
		return numberValue(rawjson.PlainNumber(string(raw)))
	}
	return types.NullValue
}

// numberValue keeps a whole number exact, however it was spelt. One that CEL
// cannot hold is an error, as a rounded one might pass for another.
func numberValue(plain string) ref.Val {
	if n, err := strconv.ParseInt(plain, 10, 64); err == nil {
		return types.Int(n)
	}
	if n, err := strconv.ParseUint(plain, 10, 64); err == nil {
		return types.Uint(n)
	}
	if x, err := strconv.ParseFloat(plain, 64); err == nil && strings.Contains(plain, ".") {
		return types.Double(x)
	}
	return types.NewErr("a number is too large to compare exactly")
}
