package secret

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// ExpiryMargin is how long before its expiry an access token counts as expired.
const ExpiryMargin = 5 * time.Second

// A Key names a stored token by what it is for and, unless it is shared, by user.
type Key struct{ Name, User string }

// A Store holds OAuth tokens as JSON objects with access_token and expiry.
type Store interface {
	// Update replaces a value, which is empty if there is none, by what change
	// makes of it. A refresh token may be good for one use only, so no other
	// update of the key may run meanwhile.
	Update(ctx context.Context, key Key, change func(old string) (string, error)) error
}

// Refresh returns a token to use in place of a spent access token. That is the
// stored one if another call or process has replaced it already. Otherwise
// fetch updates the stored token, which is zero if there is none, and the
// result is stored. Cancelling ctx does not stop fetch, or a rotated refresh
// token would be lost.
func Refresh[T any](ctx context.Context, store Store, key Key, spent string, fetch func(context.Context, *T) error) (*T, error) {
	token := new(T)
	err := store.Update(ctx, key, func(stored string) (string, error) {
		var access struct {
			Token  string    `json:"access_token"`
			Expiry time.Time `json:"expiry"`
		}
		if json.Unmarshal([]byte(stored), token) != nil || json.Unmarshal([]byte(stored), &access) != nil {
			token = new(T)
		} else if access.Token != "" && access.Token != spent && (access.Expiry.IsZero() || time.Until(access.Expiry) > ExpiryMargin) {
			return stored, nil
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
		defer cancel()
		if err := fetch(ctx, token); err != nil {
			return "", err
		}
		encoded, err := json.Marshal(token)
		return string(encoded), err
	})
	return token, err
}

// Lock takes the file lock of a [Store] that processes share. It makes the
// file's folder if need be.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { lock.Close() }, nil
}
