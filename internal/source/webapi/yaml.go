package webapi

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/toolfab/toolfab/internal/base/memsize"
	"github.com/toolfab/toolfab/internal/base/yamljson"
	"github.com/toolfab/toolfab/internal/inventory"
)

// A YAMLBudget keeps the YAML documents that are being parsed within half of a
// process's memory. It is safe for concurrent use.
type YAMLBudget struct {
	// room asks the system only when there is a YAML document.
	room func() (int64, *semaphore.Weighted)
}

// NewYAMLBudget takes limits.memory, which may be unset.
func NewYAMLBudget(memory inventory.Size) YAMLBudget {
	return YAMLBudget{sync.OnceValues(func() (int64, *semaphore.Weighted) {
		total, _ := memsize.Total(int64(memory))
		return total / 2, semaphore.NewWeighted(total / 2)
	})}
}

// ToJSON returns a document as JSON. YAML waits until other documents leave room
// for it, and is refused unparsed if it would not fit alone. A fault in the text
// is a [*yamljson.Error].
func (s *Toolset) ToJSON(ctx context.Context, location string, text []byte) (json.RawMessage, error) {
	if raw, ok := yamljson.AsJSON(text, s.Limits.Depth); ok {
		return raw, nil
	}
	cost := yamljson.Cost(text)
	most, free := s.YAML.room()
	if cost > most {
		s.Hits.Hit("limits.memory")
		return nil, fmt.Errorf("%s would take about %d MiB to read as YAML, and a document may take %d MiB (half of limits.memory): convert it to JSON, or raise that limit",
			Shown(location), cost>>20+1, most>>20)
	}
	if free.Acquire(ctx, cost) != nil {
		return nil, context.Cause(ctx)
	}
	defer free.Release(cost)
	return yamljson.Convert(text, s.Limits.Depth)
}
