package search

import (
	"cmp"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	// longestSummary is in bytes. A longer first sentence is no label.
	longestSummary = 160
	// relativeCover is how fully repo says repository.
	relativeCover = 0.8
)

// labels are the short texts that say what a tool is: its name, its title and the
// first sentence of its description. BM25F alone favours the tool that repeats a
// query's words most, which is seldom the plain "Get a repository".
type labels struct {
	terms    [3][]term // of each, distinct and in order
	readOnly bool
	// destructive is true only if the tool says so, as most say nothing.
	destructive bool
}

func (a *analyzer) labels(tools []*service.Tool) []labels {
	all := make([]labels, len(tools))
	var terms []term // reused
	for i, t := range tools {
		all[i].readOnly = t.ReadOnly()
		title := t.Def.Text("title")
		if t.Def.Get("annotations") != nil {
			hints := t.Def.Object("annotations")
			title = cmp.Or(title, hints.Text("title"))
			all[i].destructive = !all[i].readOnly && string(hints.Get("destructiveHint")) == "true"
		}
		for j, text := range [...]string{t.Name, title, summary(t.Description())} {
			if len(text) <= longestSummary {
				terms = a.terms(terms[:0], text, true)
				all[i].terms[j] = distinct(terms)
			}
		}
	}
	return all
}

func summary(description string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(description), "\n")
	sentence, _, _ := strings.Cut(line, ". ")
	return sentence
}

func distinct(terms []term) []term {
	once := make([]term, 0, len(terms))
	for _, t := range terms {
		if !slices.Contains(once, t) {
			once = append(once, t)
		}
	}
	return once
}

// A cover measures how much of a label a query says, and how much else it says.
type cover struct {
	*Index
	terms  []term    // the query's, with -1 for one that no tool has
	said   []float32 // by term, how fully the query says it
	weight float32   // of all the query's terms
}

func (x *Index) newCover(q query) cover {
	c := cover{Index: x, said: make([]float32, len(x.postings))}
	for _, spelling := range q.terms {
		t, known := x.numbers[spelling]
		if !known {
			t = -1
		}
		c.terms = append(c.terms, t)
		if !strings.HasPrefix(spelling, minor) {
			for _, relative := range x.relatives(spelling) {
				c.said[x.numbers[relative]] = max(c.said[x.numbers[relative]], relativeCover)
			}
		}
		if known {
			c.said[t] = 1
		}
		c.weight += weightIn(spelling)
	}
	return c
}

// weightIn is a term's part of a label. Common words count in full, as the verb
// is one and decides.
func weightIn(spelling string) float32 {
	if strings.HasPrefix(spelling, minor) {
		return minorShare
	}
	return 1
}

// score is what a tool's labels add to its match of words.
func (c *cover) score(l *labels) float32 {
	var best float32
	for _, terms := range l.terms {
		var whole, said float32
		for _, t := range terms {
			weight := weightIn(c.spellings[t])
			whole, said = whole+weight, said+weight*c.said[t]
		}
		if said > 0 {
			share := said / whole * min(1, said/c.weight)
			best = max(best, coverWeight*share*share)
		}
		if len(terms) > 1 && slices.Equal(terms, c.terms) {
			best = quoted
		}
	}
	if l.readOnly {
		best += readOnlyWeight
	}
	return best
}

// risky reports whether a tool is destructive and the query lacks its verb, which
// is taken to be the first word of its summary.
func (c *cover) risky(l *labels) bool {
	summary := l.terms[2]
	return l.destructive && len(summary) > 0 && c.said[summary[0]] == 0
}
