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

func repairTool(def rawjson.Object) (rawjson.Object, error) {
	def = repairFields(def)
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
	return repairMember(repairMember(def, "inputSchema", repairSchema), "outputSchema", repairSchema), nil
}

// repairItem repairs a prompt, a resource or a template.
func repairItem(def rawjson.Object, name string) rawjson.Object {
	def = repairFields(def)
	if def.Get("name") == nil {
		def = def.With("name", rawjson.Quote(name))
	}
	return repairElements(def, "arguments", "name")
}

// repairFields drops the standard fields that have the wrong type, such as null.
func repairFields(def rawjson.Object) rawjson.Object {
	for _, m := range def {
		starts := firstBytes(m.Name)
		if starts != "" && strings.IndexByte(starts, m.Value[0]) < 0 || (m.Name == "audience" || m.Name == "sizes") && !isStrings(m.Value) {
			def = def.Without(m.Name)
		}
	}
	return repairElements(repairMember(def, "annotations", repairFields), "icons", "src")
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

func repairMember(o rawjson.Object, name string, repair func(rawjson.Object) rawjson.Object) rawjson.Object {
	if before := o.Object(name); before != nil {
		if after := repair(before); !after.Equal(before) {
			return o.With(name, after.JSON())
		}
	}
	return o
}

// repairElements repairs the objects of an array, and drops those that lack a key.
func repairElements(o rawjson.Object, name, key string) rawjson.Object {
	if o.Get(name) == nil {
		return o
	}
	elements, _ := rawjson.Elements(o.Get(name))
	var kept []json.RawMessage
	sound := true
	for _, raw := range elements {
		before, _ := rawjson.Parse(raw)
		after := repairFields(before)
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

func repairSchema(schema rawjson.Object) rawjson.Object {
	if required := schema.Get("required"); required != nil && !isStrings(required) {
		schema = schema.Without("required")
	}
	if !rawjson.IsObject(schema.Get("properties")) {
		return schema.Without("properties")
	}
	return repairMember(schema, "properties", func(properties rawjson.Object) rawjson.Object {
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
