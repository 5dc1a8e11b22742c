package store

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// KeysBucket holds the keys of [SharedKey].
const KeysBucket = "toolfab_keys"

// SharedKey returns a function that gives the 32 random bytes which a broker's
// processes agree on under a name. It asks the broker only until it has them.
func SharedKey(b Broker, name string) func(context.Context) ([]byte, error) {
	keys := NewBucket(b, jetstream.KeyValueConfig{Bucket: KeysBucket})
	return NewHandle(func(ctx context.Context) (key []byte, err error) {
		err = RetryOnConflict(ctx, func() (err error) {
			if key, _, err = keys.Latest(ctx, name); errors.Is(err, ErrNotFound) {
				key = make([]byte, 32)
				rand.Read(key)
				_, err = keys.Update(ctx, name, key, 0)
			}
			return err
		})
		return key, err
	}).Open
}
