// Package search ranks tools by how well they fit a query, with no model. It
// is BM25F over names, titles, tags, descriptions and arguments.
package search

import (
	"encoding/json"
	"maps"
	"math"
	"slices"

	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// The parts of a tool, each with its own weight and typical length.
const (
	nameField = iota
	descriptionField
	argumentField
	fields
)

const (
	saturation  = 1.2 // BM25's k1
	lengthShare = 0.5 // BM25's b
	// maxText bounds what is read of any one text, and schemaDepth of a schema.
	maxText     = 16 << 10
	schemaDepth = 6
)

func weightOf(field int) float64 { return [fields]float64{2, 1, 0.35}[field] }

// An Index is a fixed set of tools. It is safe for concurrent use.
type Index struct {
	tools    []*service.Tool
	postings map[string][]posting
	terms    []string // sorted
}

// A posting is what one term adds to the score of one tool.
type posting struct {
	tool  int32
	score float32
}

// A document is the terms of a tool, by field.
type document [fields][]string

// New indexes tools, in time and memory that grow with their total size.
func New(tools []*service.Tool) *Index {
	a := newAnalyzer()
	documents := make([]document, len(tools))
	for i, t := range tools {
		d := &documents[i]
		d[descriptionField] = a.terms(nil, t.Description(), false)
		d[argumentField] = a.arguments(nil, t.InputSchema(), schemaDepth)
	}
	var total, count [fields]float64
	for i, t := range tools {
		documents[i][nameField] = a.names(t) // last, when the vocabulary is known
		for field, terms := range documents[i] {
			total[field] += float64(len(terms))
			count[field] += float64(min(len(terms), 1))
		}
	}

	x := &Index{tools: tools, postings: map[string][]posting{}}
	frequency := map[string]float64{}
	for i, d := range documents {
		clear(frequency)
		for field, terms := range d {
			length := float64(len(terms)) * count[field] / total[field]
			for _, term := range terms {
				frequency[term] += weightOf(field) / (1 - lengthShare + lengthShare*length)
			}
		}
		for term, f := range frequency {
			x.postings[term] = append(x.postings[term], posting{int32(i), float32(f / (f + saturation))})
		}
	}
	for _, postings := range x.postings {
		for i, weight := 0, x.rarity(len(postings)); i < len(postings); i++ {
			postings[i].score *= weight
		}
	}
	x.terms = slices.Sorted(maps.Keys(x.postings))
	return x
}

// rarity is the inverse document frequency of a term that n tools have.
func (x *Index) rarity(n int) float32 {
	return float32(math.Log(1 + (float64(len(x.tools)-n)+0.5)/(float64(n)+0.5)))
}

func (a *analyzer) names(t *service.Tool) []string {
	terms := a.terms(a.compounds(t.Name), t.Name, true)
	for _, label := range append([]string{t.Def.Text("title"), t.Def.Object("annotations").Text("title")}, t.Tags...) {
		for _, term := range a.terms(nil, label, false) {
			if !slices.Contains(terms, term) {
				terms = append(terms, term)
			}
		}
	}
	return terms
}

// arguments adds the names, descriptions and choices that a schema holds.
func (a *analyzer) arguments(terms []string, schema json.RawMessage, depth int) []string {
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
