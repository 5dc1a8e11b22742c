package service_test

import (
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

func TestBackoffDoublesUpToItsLongestPause(t *testing.T) {
	plain := service.Backoff{First: time.Second, Longest: 5 * time.Second}
	jittered := plain
	jittered.Jitter = true
	for range 2 {
		for _, seconds := range []time.Duration{1, 2, 4, 5, 5} {
			want := seconds * time.Second
			if got, shorter := plain.Next(), jittered.Next(); got != want || shorter < want/2 || shorter >= want {
				t.Errorf("got %v, and %v with jitter; want %v", got, shorter, want)
			}
		}
		plain.Reset()
		jittered.Reset()
	}
}
