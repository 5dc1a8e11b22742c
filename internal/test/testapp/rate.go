package testapp

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Rate runs an operation b.N times from 64 goroutines, and returns how many a second.
func Rate(b *testing.B, operation func() error) float64 {
	var started atomic.Int64
	var callers sync.WaitGroup
	begin := time.Now()
	for range 64 {
		callers.Go(func() {
			for started.Add(1) <= int64(b.N) {
				if err := operation(); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	callers.Wait()
	return float64(b.N) / time.Since(begin).Seconds()
}
