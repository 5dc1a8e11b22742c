package ranking

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// leadsFor is how long after a search a call may count as its result.
	leadsFor = 10 * time.Minute
	// An agent may search for each of its steps before it takes the first.
	searchesPerCaller = 4
	maxCallers        = 1024
	maxFound          = 20
)

// A recentSearch has not yet led to a call.
type recentSearch struct {
	words, found []string
	at           time.Time
	// passed means that another search or a call has come since.
	passed bool
}

// recentSearches are those of each caller, the newest first. The zero value is empty.
type recentSearches struct {
	mu       sync.Mutex
	byCaller map[string][]recentSearch
}

func (r *recentSearches) add(caller string, s recentSearch) {
	s.found = slices.Clone(s.found[:min(len(s.found), maxFound)])
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byCaller == nil {
		r.byCaller = map[string][]recentSearch{}
	}
	earlier := r.byCaller[caller]
	if earlier != nil {
		earlier[0].passed = true
	} else if len(r.byCaller) == maxCallers {
		delete(r.byCaller, slices.MinFunc(slices.Collect(maps.Keys(r.byCaller)), func(a, b string) int {
			return r.byCaller[a][0].at.Compare(r.byCaller[b][0].at)
		}))
	}
	r.byCaller[caller] = append([]recentSearch{s}, earlier[:min(len(earlier), searchesPerCaller-1)]...)
}

// take returns the words of the search that led to a tool, once: the newest that
// found it, or else the one that the call directly follows.
func (r *recentSearches) take(caller, tool string, now time.Time) (words []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	searches := slices.DeleteFunc(r.byCaller[caller], func(s recentSearch) bool { return now.Sub(s.at) > leadsFor })
	i := slices.IndexFunc(searches, func(s recentSearch) bool { return slices.Contains(s.found, tool) })
	if len(searches) > 0 {
		if i < 0 && !searches[0].passed {
			i = 0
		}
		searches[0].passed = true
	}
	if i >= 0 {
		words = searches[i].words
		searches = slices.Delete(searches, i, i+1)
	}
	if len(searches) == 0 {
		delete(r.byCaller, caller)
	} else {
		r.byCaller[caller] = searches
	}
	return words
}
