package tool_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/toolfab/toolfab/tool"
)

type order struct {
	Item     string `json:"item" minLength:"1"`
	Quantity int    `json:"quantity" minimum:"1" maximum:"100"`
}

type quote struct {
	Item  string `json:"item"`
	Cents int    `json:"cents"`
}

func price(_ context.Context, in order) (quote, error) { return quote{in.Item, 250 * in.Quantity}, nil }

// BenchmarkManagerCall reports a call through a manager, validation included,
// over a bare json.Unmarshal, call and json.Marshal. The target is at most 5.
func BenchmarkManagerCall(b *testing.B) {
	const batch = 1000 // the two take turns, so that both meet the same machine
	ctx, m, args := b.Context(), managing(b, tool.Func(price, "")), json.RawMessage(`{"item":"tea","quantity":3}`)
	var bare, managed time.Duration
	for b.Loop() {
		start := time.Now()
		for range batch {
			var in order
			if err := json.Unmarshal(args, &in); err != nil {
				b.Fatal(err)
			}
			out, _ := price(ctx, in)
			if _, err := json.Marshal(out); err != nil {
				b.Fatal(err)
			}
		}
		bare, start = bare+time.Since(start), time.Now()
		for range batch {
			if result, err := m.Call(ctx, "price", args); err != nil || result.IsError {
				b.Fatal(result, err)
			}
		}
		managed += time.Since(start)
	}
	b.ReportMetric(float64(managed)/float64(b.N*batch), "ns/op")
	b.ReportMetric(float64(managed)/float64(bare), "manager/bare")
}
