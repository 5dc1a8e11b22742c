// Package search ranks tools by how well they fit a query, with no model. It
// is BM25F over names, titles, tags, descriptions and arguments.
package search

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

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

func weightOf(field int) float32 { return [fields]float32{2, 1, 0.35}[field] }

// An Index is a fixed set of tools. It is safe for concurrent use.
type Index struct {
	tools    []*service.Tool
	numbers  map[string]term
	postings [][]posting // by term
	words    []string    // the terms that may have relatives, sorted
}

// A posting is what one term adds to the score of one tool.
type posting struct {
	tool  int32
	score float32
}

// New indexes tools, in time and memory that grow with their total size.
func New(tools []*service.Tool) *Index {
	a := newAnalyzer(len(tools))
	documents := a.documents(tools)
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
	x := &Index{tools: tools, numbers: a.numbers, postings: make([][]posting, len(uses))}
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
	const pointer, posting, term = 8, 8, 100
	size := len(x.tools)*pointer + len(x.postings)*term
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

const (
	// maxTerms bounds the work of one query, and maxRelatives that of one term.
	maxTerms     = 256
	maxRelatives = 16
	// A relative of a term, or a stop word, counts for this share of a match.
	relativeShare = 0.5
	minorShare    = 0.25
)

// ErrEmptyQuery means that a query has no word in it.
var ErrEmptyQuery = errors.New("the query is empty: say in a few words what the tool should do")

// A Hit is a tool that fits a query.
type Hit struct {
	Tool *service.Tool
	// Position is the tool's place in the slice that was indexed.
	Position int
	score    float32
}

// Search returns the tools that fit, best first: at most limit of them if that
// is positive, and only those whose position allow accepts if it is not nil.
// Allow is asked in order of rank, and no more often than is needed.
func (x *Index) Search(query string, limit int, allow func(position int) bool) ([]Hit, error) {
	terms := termsOf(query)
	if len(terms) == 0 {
		return nil, ErrEmptyQuery
	}
	var ranked []Hit
	query = strings.TrimSpace(query)
	for i, score := range x.score(terms) {
		if strings.EqualFold(x.tools[i].Name, query) {
			score += 1e6
		}
		if score > 0 {
			ranked = append(ranked, Hit{x.tools[i], i, score})
		}
	}
	slices.SortFunc(ranked, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.score, a.score), a.Position-b.Position) })
	var hits []Hit
	for _, hit := range ranked {
		if allow == nil || allow(hit.Position) {
			if hits = append(hits, hit); len(hits) == limit {
				break
			}
		}
	}
	return hits, nil
}

func (x *Index) score(terms []string) []float32 {
	scores, best := make([]float32, len(x.tools)), make([]float32, len(x.tools))
	major := slices.DeleteFunc(slices.Clone(terms), func(term string) bool { return strings.HasPrefix(term, minor) })
	for _, term := range major {
		// A tool is credited once for a term, by its best match.
		for _, p := range x.having(term) {
			best[p.tool] = p.score
		}
		for _, relative := range x.relatives(term) {
			// A rare relative of a common word is no better than that word.
			postings := x.having(relative)
			share := relativeShare * min(1, x.rarity(len(x.having(term)))/x.rarity(len(postings)))
			for _, p := range postings {
				best[p.tool] = max(best[p.tool], share*p.score)
			}
		}
		for i, score := range best {
			scores[i], best[i] = scores[i]+score, 0
		}
	}
	for _, term := range terms {
		if !strings.HasPrefix(term, minor) {
			continue
		}
		for _, p := range x.having(term) {
			if scores[p.tool] > 0 || len(major) == 0 {
				scores[p.tool] += minorShare * p.score
			}
		}
	}
	return scores
}

// relatives finds the terms that probably mean the same: those that begin
// with term or that it begins with (repo and repositori), or failing any
// match, those one typing error away.
func (x *Index) relatives(term string) (found []string) {
	const shortest = 4
	if len(term) < shortest || !inLatin(term) {
		return nil
	}
	for end := len(term) - 1; end >= shortest; end-- {
		if x.having(term[:end]) != nil {
			found = append(found, term[:end])
		}
	}
	for _, longer := range x.startingWith(term) {
		if longer != term && len(found) < maxRelatives {
			found = append(found, longer)
		}
	}
	if found != nil || x.having(term) != nil || len(term) == shortest {
		return found
	}
	for _, other := range x.startingWith(term[:1]) {
		if len(found) < maxRelatives && oneTypoApart(term, other) {
			found = append(found, other)
		}
	}
	return found
}

func (x *Index) startingWith(prefix string) []string {
	from, _ := slices.BinarySearch(x.words, prefix)
	to, _ := slices.BinarySearch(x.words, prefix+"\xff")
	return x.words[from:to]
}

// oneTypoApart reports whether a letter was added, dropped, changed or swapped.
func oneTypoApart(a, b string) bool {
	if len(a) > len(b)+1 || len(b) > len(a)+1 {
		return false
	}
	for i := 0; len(a) == len(b) && i+1 < len(a); i++ {
		if a[i] != b[i] && a[i] == b[i+1] && a[i+1] == b[i] && a[:i] == b[:i] && a[i+2:] == b[i+2:] {
			return true
		}
	}
	return levenshtein.ComputeDistance(a, b) == 1
}

func inLatin(term string) bool { return term != "" && 'a' <= term[0] && term[0] <= 'z' }

// termsOf returns the distinct terms of a query.
func termsOf(query string) []string {
	a := newAnalyzer(0)
	a.terms(nil, query, true)
	return a.spellings[:min(len(a.spellings), maxTerms)]
}
