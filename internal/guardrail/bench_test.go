package guardrail

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// BenchmarkRedactionGrowth reports how many times longer 20 rules take over
// 10 MB than over 1 MB, with a secret in every kilobyte. Linear growth is 10.
func BenchmarkRedactionGrowth(b *testing.B) {
	rules := []guardrail{password()}
	for i := range 19 {
		rules = append(rules, replace(fmt.Sprintf(`(?i)(key%d\s*[=:]\s*)\S+`, i), `\1[X]`))
	}
	f := filter(b, rules...)
	kilobyte := strings.Repeat("interface Ethernet1 is up, line protocol\n", 24) + "password hunter2\n"
	var took [2]time.Duration
	var allocated uint64
	for b.Loop() {
		for i, size := range []int{1000, 10_000} {
			result := service.Text(strings.Repeat(kilobyte, size))
			// Both sizes get the same bytes in all, so they pay alike for collecting garbage.
			for range 10_000 / size {
				before, start := totalAlloc(), time.Now()
				reply, err := deliver(f, result, nil)
				took[i] += time.Since(start)
				if allocated += totalAlloc() - before; err != nil || strings.Count(reply.Text(), "password [X]") != size {
					b.Fatal("the result was not redacted: ", err)
				}
			}
		}
	}
	b.ReportMetric(10*float64(took[1])/float64(took[0]), "10MB/1MB")
	b.ReportMetric(took[0].Seconds()*100/float64(b.N), "ms/MB")
	b.ReportMetric(float64(allocated)/20e6/float64(b.N), "copies")
}

func totalAlloc() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func TestRulesShareTheirBuffers(t *testing.T) {
	var rules []guardrail
	var secrets strings.Builder
	for i := range 20 {
		rules = append(rules, replace(fmt.Sprintf(`(?i)(key%d=)\S+`, i), `\1[X]`))
		fmt.Fprintf(&secrets, "Key%d=hunter2\n", i)
	}
	f, result := filter(t, rules...), service.Text(strings.Repeat("Interface Ethernet1 is up\n", 10_000)+secrets.String())
	before := totalAlloc()
	reply, err := deliver(f, result, nil)
	copies := int(totalAlloc()-before) / result.Result.Size()
	if err != nil || strings.Count(reply.Text(), "=[X]") != len(rules) {
		t.Fatal("the result was not redacted: ", err)
	}
	if copies > 12 {
		t.Errorf("20 rules allocated %d times the result", copies)
	}
}
