package guard

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// An lintOffer is a tool, prompt, resource or template, with the schema of its arguments.
type lintOffer struct {
	target
	schema   json.RawMessage
	template bool
}

// offersOf is never nil.
func offersOf(svc string, catalog *service.Catalog) []lintOffer {
	offers := []lintOffer{}
	add := func(method service.Method, name string, schema json.RawMessage, template bool) {
		offers = append(offers, lintOffer{locate(catalog, method, svc, name), schema, template})
	}
	for _, t := range catalog.Tools {
		if !t.Private {
			add(service.CallTool, t.Name, t.InputSchema(), false)
		}
	}
	for _, prompt := range catalog.Prompts {
		def, _ := rawjson.Parse(prompt.Def)
		arguments, _ := rawjson.Elements(def.Get("arguments"))
		var names []string
		for _, raw := range arguments {
			argument, _ := rawjson.Parse(raw)
			names = append(names, argument.Text("name"))
		}
		add(service.GetPrompt, prompt.Name, schemaOf(names...), false)
	}
	for i, item := range slices.Concat(catalog.Resources, catalog.Templates) {
		add(service.ReadResource, item.Name, schemaOf("uri"), i >= len(catalog.Resources))
	}
	return offers
}

func schemaOf(names ...string) json.RawMessage {
	var properties rawjson.Object
	for _, name := range names {
		properties = properties.With(name, json.RawMessage(`{"type":"string"}`))
	}
	return rawjson.Object{{Name: "properties", Value: properties.JSON()}}.JSON()
}

// in is In that also takes a pattern for some of the URIs of a template.
func (o lintOffer) in(s *inventory.Scope) bool {
	if in := o.In(s); in || !o.template {
		return in
	}
	prefix, _, _ := strings.Cut(o.Names[0], "{")
	return slices.ContainsFunc(slices.Concat(s.Task, s.Tasks), func(pattern string) bool {
		return strings.HasPrefix(pattern, prefix) && (&inventory.Scope{Service: s.Service}).Covers(o.Service)
	})
}

// fieldsOf lists the dotted paths in a schema.
func fieldsOf(schema json.RawMessage, prefix string) []string {
	object, _ := rawjson.Parse(schema)
	if items := object.Get("items"); items != nil {
		return fieldsOf(items, prefix)
	}
	var fields []string
	for _, m := range object.Object("properties") {
		fields = append(append(fields, prefix+m.Name), fieldsOf(m.Value, prefix+m.Name+".")...)
	}
	return fields
}
