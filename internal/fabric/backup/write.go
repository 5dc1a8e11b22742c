// Package backup copies a fabric's stores and its state folder to one file, and back.
//
// The file is a zip archive. It has a manifest, each store as lines of JSON (its
// settings, then its messages), and the state folder's other files. Stores are
// read through the broker, as its own files are consistent only once it stops.
package backup

import (
	"archive/zip"
	"cmp"
	"compress/flate"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rogpeppe/go-internal/robustio"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
)

// version is the format of a backup.
const version = 1

// The names in the archive.
const (
	manifestName = "toolfab-backup.json"
	storesFolder = "stores/"
	filesFolder  = "files/"
)

type manifest struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
}

type message struct {
	Subject string      `json:"subject"`
	Header  nats.Header `json:"header,omitempty"`
	Data    []byte      `json:"data,omitempty"`
}

// Contents says what a backup holds.
type Contents struct {
	Created       time.Time
	Stores, Files int
}

// Write makes a backup that only its owner can read. It replaces an earlier
// backup once the new one is whole, and no other file.
func Write(ctx context.Context, path string, b *broker.Broker, stateDir string) (Contents, error) {
	if old, err := os.Stat(path); err == nil && (!old.Mode().IsRegular() || old.Size() > 0 && !isBackup(path)) {
		return Contents{}, fmt.Errorf("%s exists and is not a backup: choose another name", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return Contents{}, fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err)) // less the temporary name
	}
	defer os.Remove(file.Name())
	w := writer{zip.NewWriter(file), Contents{Created: time.Now().UTC()}}
	w.RegisterCompressor(zip.Deflate, func(out io.Writer) (io.WriteCloser, error) { return flate.NewWriter(out, flate.BestSpeed) })
	err = w.addAll(ctx, b.JetStream(), stateDir)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return Contents{}, err
	}
	return w.Contents, robustio.Rename(file.Name(), path)
}

type writer struct {
	*zip.Writer
	Contents
}

func (w *writer) entry(name string) (io.Writer, error) {
	header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: w.Created}
	header.SetMode(0o600)
	return w.CreateHeader(header)
}

func (w *writer) addAll(ctx context.Context, js jetstream.JetStream, stateDir string) error {
	out, err := w.entry(manifestName)
	if err == nil {
		err = json.NewEncoder(out).Encode(manifest{version, w.Created})
	}
	if err != nil {
		return err
	}
	stores, err := listStores(ctx, js)
	if err != nil {
		return err
	}
	for _, config := range stores {
		if err := w.addStore(ctx, js, config); err != nil {
			return fmt.Errorf("copying the store %s: %w", config.Name, err)
		}
	}
	if err := w.addFiles(stateDir); err != nil {
		return fmt.Errorf("copying the state folder: %w", err)
	}
	return w.Close()
}

// listStores returns Toolfab's stores on disk. Jobs come first: the large values
// and the approvals that they name were written before them, and so are in the
// stores that are copied later.
func listStores(ctx context.Context, js jetstream.JetStream) (stores []jetstream.StreamConfig, err error) {
	kind := func(c jetstream.StreamConfig) int {
		return slices.IndexFunc([]string{"toolfab_", "OBJ_toolfab_", "KV_toolfab_"}, func(prefix string) bool { return strings.HasPrefix(c.Name, prefix) })
	}
	err = store.Retry(ctx, func(ctx context.Context) error {
		stores = nil
		list := js.ListStreams(ctx)
		for info := range list.Info() {
			if kind(info.Config) >= 0 && info.Config.Storage == jetstream.FileStorage {
				stores = append(stores, info.Config)
			}
		}
		return list.Err()
	})
	if err != nil {
		return nil, fmt.Errorf("listing the broker's stores: %w", err)
	}
	slices.SortFunc(stores, func(a, b jetstream.StreamConfig) int { return cmp.Or(kind(a)-kind(b), cmp.Compare(a.Name, b.Name)) })
	return stores, nil
}

func (w *writer) addStore(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) error {
	out, err := w.entry(storesFolder + config.Name)
	if err != nil {
		return err
	}
	w.Stores++
	lines := json.NewEncoder(out)
	config.Placement = nil
	if err := lines.Encode(config); err != nil {
		return err
	}
	return store.Walk(ctx, js, config.Name, false, func(m jetstream.Msg) error {
		// The conditions of the first write would not hold for the second.
		maps.DeleteFunc(m.Headers(), func(name string, _ []string) bool { return strings.HasPrefix(name, "Nats-Expected-") })
		return lines.Encode(message{m.Subject(), m.Headers(), m.Data()})
	})
}

func (w *writer) addFiles(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist): // with another server there may be no folder
			return nil
		case err != nil || name == ".":
			return err
		case transient(name) || name == broker.StoreFolder:
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		case !entry.Type().IsRegular():
			return nil
		}
		return w.addFile(dir, name)
	})
}

// transient reports whether a name in the state folder stays out of a backup.
func transient(name string) bool {
	return broker.Transient(name) || name == inventory.KeyFile || name == "lost+found" || filepath.Ext(name) == ".lock" || strings.HasPrefix(filepath.Base(name), ".")
}

func (w *writer) addFile(dir, name string) error {
	path := filepath.Join(dir, name)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) { // a log that was rotated away
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || isBackup(path) {
		return err
	}
	out, err := w.entry(filesFolder + name)
	if err == nil {
		w.Files++
		_, err = io.Copy(out, io.LimitReader(file, info.Size())) // a log keeps growing
	}
	return err
}
