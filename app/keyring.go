package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/zalando/go-keyring"
)

// KeyringStore holds secrets with the operating system: in the macOS Keychain,
// the Windows Credential Manager or a Secret Service on D-Bus. A server or a
// container seldom has one, and macOS and Windows cap a value at about 2.5 KB.
type KeyringStore struct {
	// Service groups the entries. The default is toolfab.
	Service string
}

// Get implements [Store].
func (s KeyringStore) Get(ctx context.Context, key StoreKey) (string, error) {
	return askKeyring(ctx, func() (string, error) { return keyring.Get(s.service(), account(key)) })
}

// Set implements [Store].
func (s KeyringStore) Set(ctx context.Context, key StoreKey, value string) error {
	_, err := askKeyring(ctx, func() (string, error) { return "", keyring.Set(s.service(), account(key), value) })
	return err
}

// Delete implements [Store].
func (s KeyringStore) Delete(ctx context.Context, key StoreKey) error {
	_, err := askKeyring(ctx, func() (string, error) { return "", keyring.Delete(s.service(), account(key)) })
	if errors.Is(err, ErrNoSecret) {
		return nil
	}
	return err
}

func (s KeyringStore) service() string { return cmp.Or(s.Service, "toolfab") }

func (s KeyringStore) advise(key StoreKey) string {
	return fmt.Sprintf("add it to the system keyring, with the service %q and the account %q", s.service(), account(key))
}

func account(key StoreKey) string {
	if key.User == "" {
		return url.PathEscape(key.Name)
	}
	return url.PathEscape(key.Name) + "/" + key.User
}

// askKeyring stops waiting when the context ends. The operation itself cannot
// be cancelled: it may be showing a dialog, and ends when that is closed.
func askKeyring(ctx context.Context, operation func() (string, error)) (string, error) {
	var value string
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = operation()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err := <-done:
		if errors.Is(err, keyring.ErrNotFound) {
			return "", ErrNoSecret
		} else if err != nil {
			return "", fmt.Errorf("the system keyring failed (a FileStore needs none): %w", err)
		}
		return value, nil
	}
}
