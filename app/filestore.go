package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/rogpeppe/go-internal/robustio"

	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

// FileStore holds secrets, unencrypted, in a JSON file that only its owner can
// read. Each change replaces the file whole, under a lock that other processes
// respect, so that none is lost and a crash leaves the old contents.
type FileStore struct {
	// Path is the file. It and its folder are created when first needed.
	Path string
}

const fileVersion = 1

type secretsFile struct {
	Version int           `json:"version"`
	Secrets []secretEntry `json:"secrets"`
}

type secretEntry struct {
	Name  string `json:"name"`
	User  string `json:"user,omitempty"`
	Value string `json:"value"`
}

func (f *secretsFile) find(key StoreKey) int {
	return slices.IndexFunc(f.Secrets, func(e secretEntry) bool { return e.Name == key.Name && e.User == key.User })
}

// Get implements [Store].
func (s FileStore) Get(_ context.Context, key StoreKey) (string, error) {
	file, err := s.read()
	if err != nil {
		return "", err
	}
	if i := file.find(key); i >= 0 {
		return file.Secrets[i].Value, nil
	}
	return "", ErrNoSecret
}

// Set implements [Store]. An empty value deletes the key.
func (s FileStore) Set(ctx context.Context, key StoreKey, value string) error {
	return s.Update(ctx, key, func(string) (string, error) { return value, nil })
}

// Delete implements [Store].
func (s FileStore) Delete(ctx context.Context, key StoreKey) error { return s.Set(ctx, key, "") }

// Update replaces a value by what change makes of it, while no other process
// can write: a refresh token that works only once is then used only once.
// The empty string stands for no value, in both directions.
func (s FileStore) Update(ctx context.Context, key StoreKey, change func(old string) (string, error)) error {
	if _, err := s.read(); err != nil {
		return err
	}
	unlock, err := secret.Lock(ctx, s.Path+".lock")
	if err != nil {
		return err
	}
	defer unlock()

	file, err := s.read()
	if err != nil {
		return err
	}
	old := ""
	if i := file.find(key); i >= 0 {
		old = file.Secrets[i].Value
		file.Secrets = slices.Delete(file.Secrets, i, i+1)
	}
	value, err := change(old)
	if err != nil || value == old {
		return err
	}
	if value != "" {
		file.Secrets = append(file.Secrets, secretEntry{key.Name, key.User, value})
	}
	return s.write(file)
}

func (s FileStore) read() (*secretsFile, error) {
	if s.Path == "" {
		return nil, errors.New("the FileStore has no Path")
	}
	data, err := robustio.ReadFile(s.Path)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && len(data) == 0) {
		return &secretsFile{Version: fileVersion}, nil
	} else if err != nil {
		return nil, err
	}
	var file secretsFile
	err = json.Unmarshal(data, &file)
	switch {
	case file.Version > fileVersion:
		return nil, fmt.Errorf("%s has format version %d, and this program reads only %d: upgrade it", s.Path, file.Version, fileVersion)
	case err != nil || file.Version < 1: // the decoder's error might quote a secret
		return nil, fmt.Errorf("%s is not a file of secrets, or is damaged: repair it or move it away", s.Path)
	}
	return &file, nil
}

func (s FileStore) write(file *secretsFile) error {
	data, err := json.MarshalIndent(file, "", "  ")
	if err == nil {
		err = textfile.Replace(s.Path, append(data, '\n'), true)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", s.Path, err)
	}
	return nil
}

func (s FileStore) advise(key StoreKey) string {
	entry, _ := json.Marshal(secretsFile{fileVersion, []secretEntry{{key.Name, key.User, "…"}}})
	return fmt.Sprintf("add it to %s, as in %s", s.Path, entry)
}
