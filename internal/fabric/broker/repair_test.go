package broker_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAStoreLargerThanTheDiskGetsAShareOfIt(t *testing.T) {
	b, ctx := open(t, local(t)), t.Context()
	const wanted = 1 << 59
	bucket := must(b.KeyValue(ctx, jetstream.KeyValueConfig{Bucket: "notes", MaxBytes: wanted}))
	must(bucket.Put(ctx, "a", nil))
	if size := must(b.JetStream().Stream(ctx, "KV_notes")).CachedInfo().Config.MaxBytes; size <= 0 || size >= wanted {
		t.Errorf("the store may take %d bytes", size)
	}
}
