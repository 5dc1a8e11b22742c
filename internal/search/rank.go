package search

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	// maxTerms bounds the work of one query, and maxRelatives that of one term.
	maxTerms     = 256
	maxRelatives = 16
	// A relative of a term, or a stop word, counts for this share of a match.
	relativeShare = 0.5
	minorShare    = 0.25
)

// A tool's score is a sum, in which the best match of words has one. The weights
// were chosen with bench/search.
const (
	// coverWeight is for a label that the query covers wholly, with no word to spare.
	coverWeight = 3
	// readOnlyWeight settles a near tie in favour of the tool that changes nothing.
	readOnlyWeight = 0.08
	// riskMargin is the lead that a risky tool needs over a read-only one to come first.
	riskMargin = 1
	// meaningWeight is for a cosine of one. Under leastCosine, meaning alone is no match.
	meaningWeight = 5
	leastCosine   = 0.2
	// historyWeight is for a word of past searches, beside one of the description.
	historyWeight = 0.5
	// named puts first the tool whose name is the query, and quoted one whose summary is.
	named, quoted = 1e6, 1e3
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
	return x.SearchWith(nil, query, limit, allow)
}

// SearchWith is Search that also goes by what past searches led to, unless past
// is nil. The best of the other ranking still have three of every five places, so
// that a tool which nobody has used is found.
func (x *Index) SearchWith(past *Recall, query string, limit int, allow func(position int) bool) ([]Hit, error) {
	q := parseQuery(query)
	if len(q.terms) == 0 {
		return nil, ErrEmptyQuery
	}
	m := x.match(q)
	plain := x.best(x.score(q, m), limit, allow)
	if past == nil {
		return plain, nil
	}
	past.add(x, q, m)
	return interleave(x.best(x.score(q, m), limit, allow), plain), nil
}

func (x *Index) best(scores []float32, limit int, allow func(position int) bool) (hits []Hit) {
	var ranked []Hit
	for i, score := range scores {
		if score > 0 {
			ranked = append(ranked, Hit{x.tools[i], i, score})
		}
	}
	slices.SortFunc(ranked, func(a, b Hit) int { return cmp.Or(cmp.Compare(b.score, a.score), a.Position-b.Position) })
	for _, hit := range ranked {
		if allow == nil || allow(hit.Position) {
			if hits = append(hits, hit); len(hits) == limit {
				break
			}
		}
	}
	return hits
}

// interleave returns as many hits as learned has. Its first five hold the first
// three of plain, its first ten the first six, and so on.
func interleave(learned, plain []Hit) []Hit {
	hits, taken := make([]Hit, 0, len(learned)), map[int]bool{}
	take := func(hit Hit) {
		if !taken[hit.Position] {
			hits, taken[hit.Position] = append(hits, hit), true
		}
	}
	for owed, next := 0, 0; len(hits) < len(learned); {
		if owed < min(3*(len(hits)+1)/5, len(plain)) {
			take(plain[owed])
			owed++
		} else {
			take(learned[next])
			next++
		}
	}
	return hits
}

// A match is how each tool fits a query.
type match struct {
	words, labels []float32
	// risky marks the destructive tools whose action the query does not ask for.
	risky []bool
	// meaning is the query's vector and cosines are the tools', if a model knows its words.
	meaning, cosines []float32
}

func (x *Index) match(q query) match {
	m, cover := match{words: x.matchWords(q.terms), labels: make([]float32, len(x.tools))}, x.newCover(q)
	m.risky = make([]bool, len(x.tools))
	for i, score := range m.words {
		m.risky[i] = cover.risky(&x.labels[i])
		if score > 0 {
			m.labels[i] = cover.score(&x.labels[i])
		}
	}
	if x.model != nil {
		m.meaning = x.model.Embed(q.text)
	}
	for i := 0; m.meaning != nil && i < len(x.tools); i++ {
		m.cosines = append(m.cosines, dot(m.meaning, x.vectors[i]))
	}
	return m
}

// score rates every tool. Zero is no match.
func (x *Index) score(q query, m match) []float32 {
	var highest float32
	for _, score := range m.words {
		highest = max(highest, score)
	}
	scores := make([]float32, len(x.tools))
	for i, t := range x.tools {
		if m.words[i] > 0 {
			scores[i] = m.words[i]/highest + m.labels[i]
		}
		if m.meaning != nil && (scores[i] > 0 || m.cosines[i] >= leastCosine) {
			scores[i] += meaningWeight * (1 + m.cosines[i]) // never below zero
		}
		if strings.EqualFold(t.Name, q.text) {
			scores[i] += named
		}
	}
	x.preferReadOnly(scores, m.risky)
	return scores
}

// preferReadOnly gives the first place to the best read-only tool if that is
// close behind a risky one, so that "run logs" does not lead with deleting them.
// A penalty would also push "Delete a tag" out of the results for "remove a tag".
func (x *Index) preferReadOnly(scores []float32, risky []bool) {
	if len(scores) == 0 {
		return
	}
	top := slices.Max(scores)
	if !risky[slices.Index(scores, top)] {
		return
	}
	best, least := -1, max(top-riskMargin, 0)
	for i, score := range scores {
		if x.labels[i].readOnly && score > least {
			best, least = i, score
		}
	}
	if best >= 0 {
		scores[best] = top + readOnlyWeight
	}
}

// dot takes nil for zero.
func dot(a, b []float32) (sum float32) {
	for i := range min(len(a), len(b)) {
		sum += a[i] * b[i]
	}
	return sum
}

// matchWords is BM25F.
func (x *Index) matchWords(terms []string) []float32 {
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

// A query is a text and its distinct terms, in order.
type query struct {
	text  string
	terms []string
}

func parseQuery(text string) query {
	a := newAnalyzer(0)
	a.terms(nil, text, true)
	return query{strings.TrimSpace(text), a.spellings[:min(len(a.spellings), maxTerms)]}
}
