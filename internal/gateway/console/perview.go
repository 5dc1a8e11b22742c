package console

import (
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/gateway/publish"
)

// perView keeps what was worked out for the last few views. Any change to a
// service, a rule or the lock makes new views, so nothing in it goes stale.
type perView[T any] struct {
	mu   sync.Mutex
	kept []keptValue[T]
}

type keptValue[T any] struct {
	view  *publish.View
	value func() T
}

const keptViews = 4

func (p *perView[T]) get(view *publish.View, build func() T) T {
	p.mu.Lock()
	i := slices.IndexFunc(p.kept, func(k keptValue[T]) bool { return k.view == view })
	if i < 0 {
		i, p.kept = 0, append([]keptValue[T]{{view, sync.OnceValue(build)}}, p.kept[:min(len(p.kept), keptViews-1)]...)
	}
	value := p.kept[i].value
	p.mu.Unlock()
	return value()
}
