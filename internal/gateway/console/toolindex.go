package console

import (
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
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

const maxSummary = 160

func newToolIndex(entries []*publish.Entry) *toolIndex {
	s := &toolIndex{services: []string{}}
	tools := make([]*service.Tool, len(entries))
	for i, e := range entries {
		tools[i] = e.Tool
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
	}
	s.services = slices.Compact(s.services)
	s.index = sync.OnceValue(func() *search.Index { return search.New(tools) })
	return s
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

// perView caches what was worked out for the last few views. Any change to a
// service, a rule or the lock makes new views, so nothing in it goes stale.
type perView[T any] struct {
	mu     sync.Mutex
	cached []cachedValue[T]
}

type cachedValue[T any] struct {
	view  *publish.View
	value func() T
}

const cachedViews = 4

func (p *perView[T]) get(view *publish.View, build func() T) T {
	p.mu.Lock()
	i := slices.IndexFunc(p.cached, func(k cachedValue[T]) bool { return k.view == view })
	if i < 0 {
		i, p.cached = 0, append([]cachedValue[T]{{view, sync.OnceValue(build)}}, p.cached[:min(len(p.cached), cachedViews-1)]...)
	}
	value := p.cached[i].value
	p.mu.Unlock()
	return value()
}
