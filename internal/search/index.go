// Package search ranks tools by how well they fit a query. It is BM25F over names,
// titles, tags, descriptions and arguments, with a reward for a query that says
// what a tool's name or summary says. An embedding model and past searches may add to that.
package search

import (
	"math"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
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
	// maxEmbedded bounds what a model reads of a description's first paragraph. The rest is mostly detail.
	maxEmbedded = 400
)

func weightOf(field int) float32 { return [fields]float32{2, 1, 0.35}[field] }

// An Index is a fixed set of tools. It is safe for concurrent use.
type Index struct {
	tools     []*service.Tool
	numbers   map[string]term
	spellings []string    // by term
	postings  [][]posting // by term
	words     []string    // the terms that may have relatives, sorted
	labels    []labels    // by tool
	model     Model       // nil for none
	vectors   [][]float32 // by tool, if there is a model
}

// A Model places texts so that those with like meanings lie close.
type Model interface {
	// Embed returns a vector of length one, or nil if the text has no known word.
	Embed(text string) []float32
}

// A posting is what one term adds to the score of one tool.
type posting struct {
	tool  int32
	score float32
}

// NewWithModel is like [New], and also ranks by meaning unless the model is nil.
func NewWithModel(tools []*service.Tool, model Model) *Index {
	x := New(tools)
	if model == nil {
		return x
	}
	x.model, x.vectors = model, make([][]float32, len(tools))
	for i, t := range tools {
		description, _, _ := strings.Cut(strings.TrimSpace(t.Description()), "\n\n")
		x.vectors[i] = model.Embed(strings.Join(names.Words(t.Name), " ") + " " + description[:min(len(description), maxEmbedded)])
	}
	return x
}

// New indexes tools, in time and memory that grow with their total size.
func New(tools []*service.Tool) *Index {
	a := newAnalyzer(len(tools))
	documents, labelled := a.documents(tools), a.labels(tools)
	var total, count [fields]float64
	uses := make([]int, len(a.spellings))
	for _, d := range documents {
		for field, terms := range d {
			total[field] += float64(len(terms))
			count[field] += float64(min(len(terms), 1))
			for _, t := range terms {
				uses[t]++
			}
		}
	}

	// One array holds every list, with a place for each use of its term.
	x := &Index{tools: tools, numbers: a.numbers, spellings: a.spellings, postings: make([][]posting, len(uses)), labels: labelled}
	size := 0
	for _, n := range uses {
		size += n
	}
	room := make([]posting, size)
	for t, n := range uses {
		x.postings[t], room = room[:0:n], room[n:]
	}
	for i, d := range documents {
		for field, terms := range d {
			length := float32(float64(len(terms)) * count[field] / total[field])
			x.count(int32(i), terms, weightOf(field)/(1-lengthShare+lengthShare*length))
		}
	}
	for t, postings := range x.postings {
		rarity := x.rarity(len(postings))
		for i, p := range postings {
			postings[i].score = rarity * p.score / (p.score + saturation)
		}
		if spelling := a.spellings[t]; len(postings) > 0 && inLatin(spelling) {
			x.words = append(x.words, spelling)
		}
	}
	slices.Sort(x.words)
	return x
}

// Size is roughly the bytes that it takes, without its tools.
func (x *Index) Size() int {
	const tool, posting, term, float = 150, 8, 100, 4
	size := len(x.tools)*tool + len(x.postings)*term
	for _, vector := range x.vectors {
		size += len(vector) * float
	}
	for _, postings := range x.postings {
		size += cap(postings) * posting
	}
	return size
}

// count adds a weight to a tool's posting for each use of a term.
func (x *Index) count(tool int32, terms []term, weight float32) {
	for _, t := range terms {
		if postings := x.postings[t]; len(postings) > 0 && postings[len(postings)-1].tool == tool {
			postings[len(postings)-1].score += weight
		} else {
			x.postings[t] = append(postings, posting{tool, weight})
		}
	}
}

// having returns the postings of a term, in the order of the tools.
func (x *Index) having(spelling string) []posting {
	if t, known := x.numbers[spelling]; known && len(x.postings[t]) > 0 {
		return x.postings[t]
	}
	return nil
}

// rarity is the inverse document frequency of a term that n tools have.
func (x *Index) rarity(n int) float32 {
	return float32(math.Log(1 + (float64(len(x.tools)-n)+0.5)/(float64(n)+0.5)))
}
