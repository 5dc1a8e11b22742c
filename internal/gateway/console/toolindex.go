package console

import (
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/search"
)

// A toolIndex is the tools of one view, ready to be searched at each keystroke.
type toolIndex struct {
	rows     []toolRow
	services []string
	// names and published are in lower case, in the order of rows.
	names, published []string
	index            func() *search.Index
}

type toolRow struct {
	Service     string `json:"service"`
	Task        string `json:"task"`
	Summary     string `json:"summary,omitempty"`
	ReadOnly    bool   `json:"read_only,omitempty"`
	Destructive bool   `json:"destructive,omitempty"`
}

const (
	maxSummary = 160
	// rowSize is what a tool takes in the index, besides its texts.
	rowSize = 128
)

// newToolIndex also returns roughly its size in bytes. index ranks the same entries.
func newToolIndex(entries []*publish.Entry, index func() *search.Index) (s *toolIndex, size int) {
	s = &toolIndex{services: []string{}, index: index}
	for _, e := range entries {
		description, readOnly := e.Tool.Description(), e.Tool.ReadOnly()
		summary, _, _ := strings.Cut(strings.TrimSpace(description), "\n")
		if len(summary) > maxSummary {
			summary = strings.ToValidUTF8(summary[:maxSummary], "") + "…"
		}
		destructive := !readOnly && e.Tool.Def.Object("annotations").True("destructiveHint")
		s.rows = append(s.rows, toolRow{e.Service, e.ShortName, strings.TrimSpace(summary), readOnly, destructive})
		s.names = append(s.names, strings.ToLower(e.Service+"/"+e.ShortName))
		s.published = append(s.published, strings.ToLower(e.Name))
		s.services = append(s.services, e.Service)
		size += rowSize + len(description) + 2*len(e.Name)
	}
	s.services = slices.Compact(s.services)
	return s, size
}

// find puts first the tools whose names hold every word, even half typed, and
// then those that the search for agents finds.
func (s *toolIndex) find(query string, wanted func(*toolRow) bool) []*toolRow {
	found, taken := []*toolRow{}, make([]bool, len(s.rows))
	take := func(i int) {
		if !taken[i] && wanted(&s.rows[i]) {
			found, taken[i] = append(found, &s.rows[i]), true
		}
	}
	query = strings.ToLower(strings.TrimSpace(query))
	words := strings.Fields(query)
	for i := range s.rows {
		if s.published[i] == query || strings.EqualFold(s.rows[i].Task, query) {
			take(i)
		}
	}
	for i, name := range s.names {
		if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(name, word) }) {
			take(i)
		}
	}
	if query != "" {
		hits, _ := s.index().Search(query, 0, nil) // a query with no word finds nothing
		for _, hit := range hits {
			take(hit.Position)
		}
	}
	return found
}
