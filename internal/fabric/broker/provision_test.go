package broker_test

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestAStoreIsUpdatedOnlyIfItDiffers(t *testing.T) {
	b, ctx := open(t, local(t)), t.Context()
	updates := must(b.Conn().SubscribeSync("$JS.API.STREAM.UPDATE.>"))
	for _, step := range []struct {
		age     time.Duration
		updates int
	}{{time.Hour, 0}, {time.Hour, 0}, {2 * time.Hour, 3}} {
		bucket := must(b.KeyValue(ctx, jetstream.KeyValueConfig{Bucket: "notes", TTL: step.age}))
		objects := must(b.ObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: "files", TTL: step.age}))
		stream := must(b.Stream(ctx, jetstream.StreamConfig{Name: "log", MaxAge: step.age}))
		ages := [...]time.Duration{must(bucket.Status(ctx)).TTL(), must(objects.Status(ctx)).TTL(), stream.CachedInfo().Config.MaxAge}
		if n, _, _ := updates.Pending(); n != step.updates || ages != [...]time.Duration{step.age, step.age, step.age} {
			t.Errorf("%+v: the ages are %v after %d updates", step, ages, n)
		}
	}
}
