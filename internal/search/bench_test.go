package search_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

// phrases returns a maker of text from 20,000 words, a few common and most rare.
func phrases() func(words int, separator string) string {
	random := rand.New(rand.NewPCG(1, 2))
	vocabulary := make([]string, 20000)
	for i := range vocabulary {
		for range 2 + random.IntN(3) {
			vocabulary[i] += string("bcdfgklmnprstv"[random.IntN(14)]) + string("aeiou"[random.IntN(5)])
		}
	}
	zipf := rand.NewZipf(random, 1.1, 4, uint64(len(vocabulary)-1))
	return func(words int, separator string) string {
		picked := make([]string, words)
		for i := range picked {
			picked[i] = vocabulary[zipf.Uint64()]
		}
		return strings.Join(picked, separator)
	}
}

func synthetic(n int) []*service.Tool {
	phrase := phrases()
	tools := make([]*service.Tool, n)
	for i := range tools {
		property := func(kind string) string { return fmt.Sprintf(`{"type":%q,"description":%q}`, kind, phrase(6, " ")) }
		tools[i] = service.NewTool(service.Definition{
			Name: fmt.Sprintf("%s_%d", phrase(3, "_"), i), Description: phrase(20, " "),
			InputSchema: fmt.Appendf(nil, `{"type":"object","properties":{"id":%s,"limit":%s}}`, property("string"), property("integer")),
		})
	}
	return tools
}

// BenchmarkSearch reports a search of 10,000 tools as a share of the time that
// the SDK's client takes to list them. The target is at most 0.1.
func BenchmarkSearch(b *testing.B) {
	tools := synthetic(10000)
	listing := timeListing(b, tools)
	index, phrase := search.New(tools), phrases()
	for b.Loop() {
		if _, err := index.Search(phrase(8, " "), 10, nil); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(listing), "search/list")
}

func timeListing(b *testing.B, tools []*service.Tool) time.Duration {
	server := mcp.NewServer(&mcp.Implementation{Name: "many"}, nil)
	for _, t := range tools {
		server.AddTool(&mcp.Tool{Name: t.Name, Description: t.Description(), InputSchema: t.InputSchema()}, nil)
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	defer web.Close()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(b.Context(), &mcp.StreamableClientTransport{Endpoint: web.URL}, nil)
	if err != nil {
		b.Fatal(err)
	}
	defer session.Close()
	start, listed := time.Now(), 0
	for _, err := range session.Tools(b.Context(), nil) {
		if listed++; err != nil {
			b.Fatal(err)
		}
	}
	if listed != len(tools) {
		b.Fatalf("listed %d tools", listed)
	}
	return time.Since(start)
}

// BenchmarkIndexGrowth reports the cost of indexing 10,000 tools over that of
// 1,000. Linear growth is 10.
func BenchmarkIndexGrowth(b *testing.B) {
	var took, held [2]float64
	sizes := [2][]*service.Tool{synthetic(1000), synthetic(10000)}
	for b.Loop() {
		for i, tools := range sizes {
			before, start := liveHeap(), time.Now()
			index := search.New(tools)
			took[i] += time.Since(start).Seconds()
			held[i] += liveHeap() - before
			runtime.KeepAlive(index)
		}
	}
	b.ReportMetric(took[1]/took[0], "time-10k/1k")
	b.ReportMetric(held[1]/held[0], "memory-10k/1k")
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkIndex(b *testing.B) {
	tools := synthetic(10000)
	b.ReportAllocs()
	for b.Loop() {
		search.New(tools)
	}
}
