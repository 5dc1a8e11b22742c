package store_test

import (
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
)

func newBucket(t *testing.T) (*broker.Broker, *store.Bucket) {
	inv := inventory.Default()
	inv.StateDir = t.TempDir()
	b, err := broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b, store.NewBucket(b, jetstream.KeyValueConfig{Bucket: "notes"})
}

func TestABucketIsMadeWhenUsedAndAgainWhenLost(t *testing.T) {
	b, notes := newBucket(t)
	ctx := t.Context()
	if _, err := b.JetStream().KeyValue(ctx, "notes"); !errors.Is(err, jetstream.ErrBucketNotFound) {
		t.Fatalf("before its first use: %v", err)
	}
	for name, c := range map[string]struct {
		use  func() error
		want error
	}{
		"Get":      {func() error { _, err := notes.Get(ctx, "a.b"); return err }, store.ErrNotFound},
		"Latest":   {func() error { _, _, err := notes.Latest(ctx, "a.b"); return err }, store.ErrNotFound},
		"Names":    {func() error { _, err := notes.Names(ctx, "a."); return err }, nil},
		"Erase":    {func() error { return notes.Erase(ctx, "a.b") }, nil},
		"Put":      {func() error { return notes.Put(ctx, "a.b", nil) }, nil},
		"Update":   {func() error { _, err := notes.Update(ctx, "a.b", nil, 0); return err }, nil},
		"outdated": {func() error { _, err := notes.Update(ctx, "a.b", nil, 1); return err }, store.ErrConflict},
	} {
		b, notes = newBucket(t) // NATS may keep a stream's files if it is deleted twice in a moment
		if err := errors.Join(notes.Put(ctx, "a.b", nil), b.JetStream().DeleteKeyValue(ctx, "notes")); err != nil {
			t.Fatal(err)
		}
		if err := c.use(); !errors.Is(err, c.want) {
			t.Errorf("%s gave %v; want %v", name, err, c.want)
		}
	}
}

func TestAnErasedKeyIsNotListed(t *testing.T) {
	_, notes := newBucket(t)
	ctx := t.Context()
	err := errors.Join(notes.Put(ctx, "a.x", nil), notes.Put(ctx, "a.y", nil), notes.Put(ctx, "b.z", nil), notes.Erase(ctx, "a.x"))
	if names, listing := notes.Names(ctx, "a."); err != nil || listing != nil || !slices.Equal(names, []string{"y"}) {
		t.Errorf("got %v, %v, %v", names, err, listing)
	}
}

func TestRacingUpdatesAreAllApplied(t *testing.T) {
	_, notes := newBucket(t)
	ctx := t.Context()
	const writers = 8
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			err := store.RetryOnConflict(ctx, func() error {
				value, revision, err := notes.Latest(ctx, "tally")
				if err == nil || errors.Is(err, store.ErrNotFound) {
					_, err = notes.Update(ctx, "tally", append(value, '|'), revision)
				}
				return err
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if value, _, err := notes.Latest(ctx, "tally"); len(value) != writers {
		t.Errorf("got %q, %v", value, err)
	}
}
