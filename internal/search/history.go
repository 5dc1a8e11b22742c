package search

import (
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
)

// maxLesson bounds the bytes that are learned from one query.
const maxLesson = 200

// Lesson returns what is worth remembering of a query: its main words, sorted. It
// leaves out those with a digit, which mostly name one thing, and may be secret.
func Lesson(query string) (words []string) {
	room := maxLesson
	for run := range runs(strings.ToLower(fold(query[:min(len(query), maxText)]))) {
		if len(run) <= min(room, longestWord) && !isStopWord(run) && !strings.ContainsAny(run, "0123456789") && !slices.Contains(words, run) {
			words, room = append(words, strings.Clone(run)), room-len(run)
		}
	}
	slices.Sort(words)
	return words
}

// A History is the lessons of the searches that led to each tool. A word counts for
// the user who used it, and for the others once a second user has used it for the
// same tool. So one user can neither steer the others' results nor be found out
// through them. It is safe for concurrent use.
type History struct {
	model Model
	mu    sync.RWMutex
	tools map[string]*toolHistory
}

// NewHistory makes an empty history for the indexes that have this model, which may be nil.
func NewHistory(model Model) *History {
	return &History{model: model, tools: map[string]*toolHistory{}}
}

type toolHistory struct {
	users  map[string]habit
	shared habit
}

// A habit is the words that were used to find a tool.
type habit struct {
	uses   map[string]float32 // by term
	words  []usedWord
	vector []float32
}

// A usedWord is a word of a lesson, and one of its terms.
type usedWord struct{ text, term string }

func (h *History) newHabit(words []usedWord) habit {
	b := habit{uses: map[string]float32{}, words: words}
	var text strings.Builder
	for _, w := range words {
		b.uses[w.term]++
		text.WriteString(w.text + " ")
	}
	if h.model != nil {
		b.vector = h.model.Embed(text.String())
	}
	return b
}

// Set replaces the lessons of one user about one tool.
func (h *History) Set(tool, user string, lessons [][]string) {
	var words []usedWord
	for _, text := range slices.Concat(lessons...) {
		for _, term := range parseQuery(text).terms {
			words = append(words, usedWord{text, term})
		}
	}
	own := h.newHabit(words)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tools[tool] == nil {
		h.tools[tool] = &toolHistory{users: map[string]habit{}}
	}
	t := h.tools[tool]
	if t.users[user] = own; len(words) == 0 {
		delete(t.users, user)
	}
	if t.shared = h.newHabit(t.sharedWords()); len(t.users) == 0 {
		delete(h.tools, tool)
	}
}

func (t *toolHistory) sharedWords() (shared []usedWord) {
	users := map[string]int{} // by term
	for _, b := range t.users {
		for term := range b.uses {
			users[term]++
		}
	}
	for _, user := range slices.Sorted(maps.Keys(t.users)) {
		for _, w := range t.users[user].words {
			if users[w.term] >= 2 {
				shared = append(shared, w)
			}
		}
	}
	return shared
}

// A Recall is a history as one user may draw on it.
type Recall struct {
	History *History
	User    string
	// Tool is what the history calls the tool at a position of the index.
	Tool func(position int) string
}

// add lets past searches count in a match as if they were part of each description.
func (r *Recall) add(x *Index, q query, m match) {
	r.History.mu.RLock()
	defer r.History.mu.RUnlock()
	found := make([][]posting, len(q.terms))
	for i := range x.tools {
		t := r.History.tools[r.Tool(i)]
		if t == nil {
			continue
		}
		own := t.users[r.User]
		for j, term := range q.terms {
			if uses := max(t.shared.uses[term], own.uses[term]); uses > 0 {
				found[j] = append(found[j], posting{int32(i), uses / (uses + saturation)})
				m.risky[i] = false // this word has meant this tool before
			}
		}
		if m.meaning != nil {
			m.cosines[i] = cosineToSum(m.meaning, x.vectors[i], t.shared.vector, own.vector)
		}
	}
	for _, postings := range found {
		for _, p := range postings {
			m.words[p.tool] += historyWeight * x.rarity(len(postings)) * p.score
		}
	}
}

// cosineToSum is the cosine between a vector of length one and the sum of some others.
func cosineToSum(unit []float32, others ...[]float32) float32 {
	var along, squares float32
	for _, a := range others {
		along += dot(unit, a)
		for _, b := range others {
			squares += dot(a, b)
		}
	}
	if squares <= 0 {
		return 0
	}
	return along / float32(math.Sqrt(float64(squares)))
}
