package limit

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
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

func TestAHungServiceAndAGreedyUserEachLeaveRoom(t *testing.T) {
	fill := func(c *Calls, next func(i int) (user, service string)) (n int) {
		for i := range 2000 {
			if c.Take(next(i)) {
				n++
			}
		}
		return n
	}
	for name, tc := range map[string]struct {
		next func(int) (string, string)
		want int
	}{
		"one user and service": {func(int) (string, string) { return "ann", "hung" }, 750},
		"one user":             {func(i int) (string, string) { return "ann", strconv.Itoa(i) }, 900},
		"one service":          {func(i int) (string, string) { return strconv.Itoa(i), "hung" }, 900},
	} {
		c := NewCalls(1000)
		if n := fill(c, tc.next); n != tc.want || !c.Take("bob", "well") {
			t.Errorf("%s got %d calls, want %d and room for another", name, n, tc.want)
		}
		if tc.want == 750 && (!c.Take("ann", "well") || !c.Take("bob", "hung")) {
			t.Error("the user or the service is shut out")
		}
	}
}

func TestCallsThatWaitStartInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, started := NewCalls(1), make(chan int, 3)
		c.Take("ann", "s")
		gone, cancel := context.WithCancel(t.Context())
		for i, ctx := range []context.Context{t.Context(), gone, t.Context()} {
			go func() {
				if c.Wait(ctx, "ann", "s") == nil {
					started <- i
					c.Give("ann", "s")
				}
			}()
			synctest.Wait()
		}
		cancel()
		synctest.Wait()
		c.Give("ann", "s")
		synctest.Wait()
		if a, b := <-started, <-started; a != 0 || b != 2 || c.open != 0 || len(c.waiting)+len(c.pairs)+len(c.users)+len(c.services) != 0 {
			t.Errorf("%d and %d started, and left %+v", a, b, c)
		}
	})
}

func TestHalfReadResultsAllFinishWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pool, size, step = 1 << 20, 900 << 10, 100 << 10
		m := NewMemory(pool*poolPart, nil)
		var held atomic.Int64
		var readers sync.WaitGroup
		for range 10 {
			readers.Go(func() {
				c := m.Claim("ann")
				defer c.Release()
				for read := step; read <= size; read += step {
					if err := c.Await(t.Context(), read); err != nil || held.Add(step) > 2*pool {
						t.Errorf("got %v with %d bytes held", err, held.Load())
					}
					time.Sleep(time.Millisecond)
				}
				held.Add(-size)
			})
		}
		readers.Wait()
		late := m.Claim("ann")
		if err := late.Await(t.Context(), 2*pool); !errors.Is(err, ErrMemory) {
			t.Errorf("a result that can never fit got %v", err)
		}
		if late.Release(); late.Cover(size) != nil || m.pool.Used() != 0 || m.spare != nil {
			t.Errorf("%d bytes are still held, and the spare by %v", m.pool.Used(), m.spare)
		}
	})
}

func TestTwoResultsOfOneOwnerLeaveRoomForAnother(t *testing.T) {
	const pool = 1 << 20
	m := NewMemory(pool*poolPart, nil)
	if err := m.Claim("ann").Cover(pool); err != nil {
		t.Fatal(err)
	}
	if err := m.Claim("ann").Cover(pool); !errors.Is(err, ErrMemory) || !strings.Contains(err.Error(), "try again") {
		t.Errorf("a second result as large as the pool got %v", err)
	}
	if err := m.Claim("bob").Cover(pool / 4); err != nil {
		t.Errorf("another owner got %v", err)
	}
	never := m.Claim("bob")
	for _, err := range []error{never.Cover(2 * pool), never.Await(t.Context(), 2*pool)} {
		if !errors.Is(err, ErrMemory) || strings.Contains(err.Error(), "try again") {
			t.Errorf("a result that can never fit got %v", err)
		}
	}
}

func TestAnOwnerDoesNotWaitBehindAnothersQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const pool, queue = 1 << 20, 20
		m, served := NewMemory(pool*poolPart, nil), make(chan string, queue+1)
		ask := func(owner string) {
			c := m.Claim(owner)
			defer c.Release()
			if err := c.Await(t.Context(), pool); err != nil {
				t.Errorf("%s got %v", owner, err)
			}
			served <- owner
			time.Sleep(time.Second)
		}
		var all sync.WaitGroup
		for i := range queue + 1 {
			owner := "ann"
			if i == queue/2 {
				owner = "bob"
			}
			all.Go(func() { ask(owner) })
			synctest.Wait()
		}
		all.Wait()
		if first, second := <-served, <-served; first != "ann" || second != "bob" || len(m.waiting) != 0 {
			t.Errorf("%s and %s were served first, and %v still wait", first, second, m.waiting)
		}
	})
}
