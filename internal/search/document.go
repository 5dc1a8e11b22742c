package search

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A document is the terms of a tool, by field.
type document [fields][]term

// documents reads the names last, when the words that they may run together are known.
func (a *analyzer) documents(tools []*service.Tool) []document {
	documents := make([]document, len(tools))
	var terms []term // reused, so that each field is allocated once
	for i, t := range tools {
		terms = a.terms(terms[:0], t.Description(), false)
		described := len(terms)
		terms = a.arguments(terms, t.InputSchema(), schemaDepth)
		own := slices.Clone(terms)
		documents[i][descriptionField], documents[i][argumentField] = own[:described], own[described:]
	}
	a.proseEnded = true
	for i, t := range tools {
		terms = a.names(terms[:0], t)
		documents[i][nameField] = slices.Clone(terms)
	}
	for i, t := range tools {
		documents[i][nameField] = a.appendCompounds(documents[i][nameField], t.Name)
	}
	return documents
}

// names adds the terms of a tool's name, and the further ones of its titles and tags.
func (a *analyzer) names(terms []term, t *service.Tool) []term {
	terms = a.terms(terms, t.Name, true)
	add := func(label string) {
		known := len(terms)
		labelled := a.terms(terms, label, false)
		for _, term := range labelled[known:] {
			if !slices.Contains(terms, term) {
				terms = append(terms, term)
			}
		}
	}
	add(t.Def.Text("title"))
	if t.Def.Get("annotations") != nil {
		add(t.Def.Object("annotations").Text("title"))
	}
	for _, tag := range t.Tags {
		add(tag)
	}
	return terms
}

// arguments adds the names, descriptions and choices that a schema holds.
func (a *analyzer) arguments(terms []term, schema json.RawMessage, depth int) []term {
	if depth == 0 || !rawjson.IsObject(schema) {
		return terms
	}
	keywords, _ := rawjson.Parse(schema)
	for _, k := range keywords {
		switch k.Name {
		case "description":
			terms = a.terms(terms, keywords.Text(k.Name), false)
		case "enum":
			terms = a.terms(terms, string(k.Value), false)
		case "items":
			terms = a.arguments(terms, k.Value, depth-1)
		case "properties", "$defs":
			for _, p := range keywords.Object(k.Name) {
				terms = a.arguments(a.terms(terms, p.Name, false), p.Value, depth-1)
			}
		case "anyOf", "oneOf", "allOf":
			branches, _ := rawjson.Elements(k.Value)
			for _, branch := range branches {
				terms = a.arguments(terms, branch, depth-1)
			}
		}
	}
	return terms
}
