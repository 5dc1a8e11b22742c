package limit

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func takeAll(s *Share, owner string) (n int) {
	for s.Take(owner, 1) {
		n++
	}
	return n
}

func TestOneOwnerGetsMostAndNeverTheLast(t *testing.T) {
	s := NewShare(256)
	if a, b, c := takeAll(s, "a"), takeAll(s, "b"), takeAll(s, "c"); a != 192 || b != 48 || c != 12 {
		t.Errorf("three owners got %d, %d and %d of 256", a, b, c)
	}
	for size := int64(2); size < 50; size++ {
		s := NewShare(size)
		if n := takeAll(s, "a"); int64(2*n) < size || !s.Take("b", 1) {
			t.Errorf("one owner got %d of %d", n, size)
		}
	}
	if n := takeAll(NewShare(1), "a"); n != 1 {
		t.Errorf("an owner got %d of 1", n)
	}
}

func TestAnOwnerThatWaitsHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewShare(8)
		held := takeAll(s, "a")
		ctx, cancel := context.WithCancel(t.Context())
		results := make(chan error, 2)
		for range 2 {
			go func() { results <- s.Wait(ctx, "a", 1) }()
		}
		synctest.Wait()
		if err := s.Wait(ctx, "b", 1); err != nil || len(results) > 0 {
			t.Fatalf("b got %v, and %d waits of a ended", err, len(results))
		}
		s.Give("b", 1)
		s.Give("a", 1)
		if err := <-results; err != nil {
			t.Fatal(err)
		}
		cancel()
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Fatalf("the second wait got %v", err)
		}
		if s.Give("a", int64(held)); s.Used() != 0 || len(s.held) != 0 {
			t.Errorf("%d are still used, by %v", s.Used(), s.held)
		}
	})
}

func TestARunOfHitsIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		hits := NewHits(slog.New(slog.NewTextHandler(&log, nil)))
		for _, pause := range []time.Duration{0, 0, quiet / 2, quiet / 2, quiet / 2, 2 * quiet} {
			time.Sleep(pause)
			hits.Hit("limits.calls", "user", "ann")
		}
		if n := strings.Count(log.String(), "limit=limits.calls user=ann"); n != 2 || hits.Counts()["limits.calls"] != 6 {
			t.Errorf("counted %v, and logged:\n%s", hits.Counts(), &log)
		}
	})
}
