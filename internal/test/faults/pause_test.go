//go:build unix

package faults

import (
	"context"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestPausedWorkerStartsNoCallThatWasGivenUp(t *testing.T) {
	t.Parallel()
	s, ledger := newSite(t, "", directly), filepath.Join(t.TempDir(), "ledger")
	if err := s.worker.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	// A signal takes a moment to stop every thread.
	eventually(t, "the worker stopped", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		return !strings.HasPrefix(answer(s.send(ctx, "POST", "/api/lab/echo", `{"text":"a"}`)), "200")
	})
	s.failWrites(ledger)
	s.hub.await(t, "a worker has gone silent")
	if err := s.worker.cmd.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	s.expectNoWrites(ledger)
}
