// Package ranking is what a gateway's search draws on besides the tools' own
// words: an embedding model, and what past searches led to.
package ranking

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/search/model2vec"
	"github.com/toolfab/toolfab/internal/service"
)

// Settings are gateway.ranking, with its model loaded.
type Settings struct {
	Model search.Model // nil for none
	learn bool
	stamp string // of the model's files
}

// A Ranker is safe for concurrent use.
type Ranker struct {
	broker store.Broker
	log    *slog.Logger
	recent recentSearches

	mu       sync.Mutex
	settings Settings
	lessons  atomic.Pointer[lessons] // nil unless it learns
}

// New makes a ranker with no model. With a nil broker it never learns. Close must follow.
func New(broker store.Broker, log *slog.Logger) *Ranker { return &Ranker{broker: broker, log: log} }

// Load prepares settings for [Ranker.Use]. It reads the model only if its files have changed.
func (r *Ranker) Load(config inventory.Ranking) (Settings, error) {
	next := Settings{learn: config.Learn && r.broker != nil}
	if config.Model == "" {
		return next, nil
	}
	next.stamp = config.Model + textfile.Stamp(model2vec.Files(config.Model)...)
	if now := r.Settings(); now.stamp == next.stamp {
		next.Model = now.Model
		return next, nil
	}
	model, err := model2vec.Load(config.Model)
	if err != nil {
		return next, fmt.Errorf("gateway.ranking.model must name a folder with a model2vec model: %w", err)
	}
	next.Model = model
	return next, nil
}

// Check returns the error with which a gateway would refuse these settings.
func Check(config inventory.Ranking) error {
	_, err := new(Ranker).Load(config)
	return err
}

// Settings are those in force.
func (r *Ranker) Settings() Settings {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.settings
}

// Use puts settings in force.
func (r *Ranker) Use(s Settings) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s == r.settings {
		return
	}
	var next *lessons
	if s.learn {
		next = openLessons(r.broker, search.NewHistory(s.Model), r.log)
	}
	if old := r.lessons.Swap(next); old != nil {
		old.close()
	}
	r.settings = s
}

// Close stops learning.
func (r *Ranker) Close() { r.Use(Settings{}) }

// Search returns the tools of a view that best fit a caller's query, of those that allow accepts.
func (r *Ranker) Search(v *publish.View, c service.Caller, query string, limit int, allow func(*publish.Entry) bool) ([]*publish.Entry, error) {
	tools, l := v.Entries(publish.Tools), r.lessons.Load()
	var past *search.Recall
	if l != nil {
		past = &search.Recall{History: l.history, User: keyPart(c.User), Tool: func(i int) string { return toolName(tools[i].Service, tools[i].Tool) }}
	}
	hits, err := v.SearchIndex().SearchWith(past, query, limit, func(i int) bool { return allow(tools[i]) })
	if err != nil {
		return nil, err
	}
	found, names := make([]*publish.Entry, len(hits)), make([]string, len(hits))
	for i, hit := range hits {
		found[i] = tools[hit.Position]
		names[i] = toolName(found[i].Service, found[i].Tool)
	}
	if l != nil {
		r.recent.add(c.Owner(), recentSearch{words: search.Lesson(query), found: names, at: time.Now()})
	}
	return found, nil
}

// toolName does not change with the naming scheme or an override.
func toolName(svc string, t *service.Tool) string { return svc + "/" + t.Name }

// Learn is the step of the chain that notes which tool a search led to, if its call succeeds.
func (r *Ranker) Learn(next service.Handler) service.Handler {
	if r == nil {
		return next
	}
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		reply, err := next(ctx, req)
		l, c := r.lessons.Load(), req.Call
		if l == nil || err != nil || req.Method != service.CallTool || c.Tool == nil || c.Tool.Own || c.Preview {
			return reply, err
		}
		if reply.Task == nil && !reply.NeedsInput() && !reply.Failed() {
			tool := toolName(req.Service, c.Tool)
			if words := r.recent.take(req.Caller.Owner(), tool, time.Now()); len(words) > 0 {
				l.add(keyPart(req.Caller.User), tool, words)
			}
		}
		return reply, nil
	}
}
