package publish

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A strict client refuses a whole list for one bad field, which would cost it
// every other service's entries too. What is sound here stays byte for byte.

func mendTool(def rawjson.Object) (rawjson.Object, error) {
	def = mendFields(def)
	if def.Object("execution").Text("taskSupport") == "required" {
		def = def.Without("execution") // the gateway runs that task, and its clients make a plain call
	}
	input := def.Object("inputSchema")
	switch kind := input.Get("type"); {
	case string(kind) == `"object"`:
	case kind == nil || bytes.Contains(kind, []byte(`"object"`)):
		def = def.With("inputSchema", input.With("type", rawjson.Quote("object")).JSON())
	default:
		return nil, errors.New("its inputSchema does not describe an object")
	}
	if dangles(def.Get("outputSchema")) {
		def = def.Without("outputSchema") // clients compile it as they list
	}
	return mendMember(mendMember(def, "inputSchema", mendSchema), "outputSchema", mendSchema), nil
}

// mendItem mends a prompt, a resource or a template.
func mendItem(def rawjson.Object, name string) rawjson.Object {
	if def = mendFields(def); def.Get("name") == nil {
		def = def.With("name", rawjson.Quote(name))
	}
	return mendElements(def, "arguments", "name")
}

// mendFields drops the standard fields that have the wrong type, such as null.
func mendFields(def rawjson.Object) rawjson.Object {
	for _, m := range def {
		starts := firstBytes(m.Name)
		if starts != "" && strings.IndexByte(starts, m.Value[0]) < 0 || (m.Name == "audience" || m.Name == "sizes") && !isStrings(m.Value) {
			def = def.Without(m.Name)
		}
	}
	return mendElements(mendMember(def, "annotations", mendFields), "icons", "src")
}

// firstBytes are those that a standard field may begin with, or "" for another field.
func firstBytes(field string) string {
	switch field {
	case "name", "title", "description", "mimeType", "src", "theme", "lastModified":
		return `"`
	case "inputSchema", "outputSchema", "annotations", "execution", "_meta":
		return "{"
	case "icons", "arguments":
		return "["
	case "required", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint":
		return "tf"
	case "size", "priority":
		return "0123456789"
	}
	return ""
}

func isStrings(value json.RawMessage) bool {
	elements, err := rawjson.Elements(value)
	return err == nil && !slices.ContainsFunc(elements, func(e json.RawMessage) bool { return e[0] != '"' })
}

func mendMember(o rawjson.Object, name string, mend func(rawjson.Object) rawjson.Object) rawjson.Object {
	if before := o.Object(name); before != nil {
		if after := mend(before); !after.Equal(before) {
			return o.With(name, after.JSON())
		}
	}
	return o
}

// mendElements mends the objects of an array, and drops those that lack a key.
func mendElements(o rawjson.Object, name, key string) rawjson.Object {
	if o.Get(name) == nil {
		return o
	}
	elements, _ := rawjson.Elements(o.Get(name))
	var kept []json.RawMessage
	sound := true
	for _, raw := range elements {
		before, _ := rawjson.Parse(raw)
		after := mendFields(before)
		if after.Get(key) != nil {
			kept = append(kept, after.JSON())
		}
		sound = sound && after.Get(key) != nil && after.Equal(before)
	}
	if sound {
		return o
	}
	return o.With(name, rawjson.Array(kept...))
}

func mendSchema(schema rawjson.Object) rawjson.Object {
	if required := schema.Get("required"); required != nil && !isStrings(required) {
		schema = schema.Without("required")
	}
	if !rawjson.IsObject(schema.Get("properties")) {
		return schema.Without("properties")
	}
	return mendMember(schema, "properties", func(properties rawjson.Object) rawjson.Object {
		properties = slices.Clone(properties)
		for i, p := range properties {
			if string(p.Value) == "false" {
				properties[i].Value = json.RawMessage(`{"not":{}}`)
			} else if !rawjson.IsObject(p.Value) {
				properties[i].Value = json.RawMessage("{}")
			}
		}
		return properties
	})
}

// dangles reports whether a schema points to a part of itself that is missing.
func dangles(schema json.RawMessage) bool {
	if !bytes.Contains(schema, []byte(`"$ref"`)) || bytes.Contains(schema, []byte(`"$id"`)) {
		return false // an $id changes what a pointer starts from
	}
	var wanted []jsontext.Pointer
	present := map[jsontext.Pointer]bool{}
	for dec := jsontext.NewDecoder(bytes.NewReader(schema)); ; {
		token, err := dec.ReadToken()
		if err != nil {
			return slices.ContainsFunc(wanted, func(p jsontext.Pointer) bool { return !present[p] })
		}
		switch kind := token.Kind(); {
		case kind == '{' || kind == 't' || kind == 'f':
			present[dec.StackPointer()] = true
		case kind == '"' && strings.HasPrefix(token.String(), "#/") && dec.StackPointer().LastToken() == "$ref":
			pointer, _ := url.PathUnescape(token.String()[1:])
			wanted = append(wanted, jsontext.Pointer(pointer))
		}
	}
}
