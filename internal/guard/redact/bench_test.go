package redact

import (
	"fmt"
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
	for b.Loop() {
		for i, size := range []int{1000, 10_000} {
			result := service.Text(strings.Repeat(kilobyte, size))
			// Both sizes get the same bytes in all, so they pay alike for collecting garbage.
			for range 10_000 / size {
				start := time.Now()
				reply, err := deliver(f, result, nil)
				if took[i] += time.Since(start); err != nil || strings.Count(reply.Text(), "password [X]") != size {
					b.Fatal("the result was not redacted: ", err)
				}
			}
		}
	}
	b.ReportMetric(10*float64(took[1])/float64(took[0]), "10MB/1MB")
	b.ReportMetric(took[0].Seconds()*100/float64(b.N), "ms/MB")
}
