package backup

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
)

// stagingFolder, inside the state folder, holds a restore until it is whole.
const stagingFolder = ".restoring"

type archive struct {
	*zip.ReadCloser
	Contents
}

func isBackup(path string) bool {
	a, err := open(path)
	return err == nil && a.Close() == nil
}

func open(path string) (*archive, error) {
	notBackup := fmt.Errorf("%s is not a whole backup: give a file that toolfab backup wrote", path)
	file, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return nil, notBackup
	} else if err != nil {
		return nil, err
	}
	var m manifest
	if in, err := file.Open(manifestName); err != nil || json.NewDecoder(io.LimitReader(in, 1<<20)).Decode(&m) != nil {
		return nil, errors.Join(notBackup, file.Close())
	} else if m.Version > version {
		return nil, errors.Join(fmt.Errorf("%s has version %d, and this release reads version %d: upgrade toolfab", path, m.Version, version), file.Close())
	}
	return &archive{file, Contents{Created: m.Created}}, nil
}

// Restore fills an inventory's empty state folder from a backup, and its
// broker's stores if that is another server. It calls settle on the stores before
// any other process may use them. After an error nothing is restored.
func Restore(ctx context.Context, path string, inv *inventory.Inventory, settle func(*broker.Broker) error) (Contents, error) {
	a, err := open(path)
	if err != nil {
		return Contents{}, err
	}
	defer a.Close()
	unlock, err := broker.Lock(inv.StateDir)
	if err != nil {
		return Contents{}, err
	}
	defer unlock()
	if err := checkEmpty(inv.StateDir); err != nil {
		return Contents{}, err
	}
	staged := *inv
	staged.StateDir = filepath.Join(inv.StateDir, stagingFolder)
	if len(inv.Broker.URL) == 0 {
		staged.Broker = inventory.Broker{} // so that no worker finds it
	}
	if err := os.RemoveAll(staged.StateDir); err != nil { // left by a restore that was killed
		return Contents{}, err
	}
	defer os.RemoveAll(staged.StateDir)
	if err := a.unpack(ctx, &staged, settle); err != nil {
		return Contents{}, fmt.Errorf("nothing was restored from %s: %w", path, err)
	}
	return a.Contents, moveIn(staged.StateDir, inv.StateDir)
}

func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !transient(entry.Name()) {
			return fmt.Errorf("the state folder %s is not empty (it has %s): move it aside, or set %s", dir, entry.Name(), inventory.StateVariable)
		}
	}
	return err
}

func moveIn(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if err == nil && !transient(entry.Name()) {
			err = os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		}
	}
	return err
}

func (a *archive) unpack(ctx context.Context, inv *inventory.Inventory, settle func(*broker.Broker) error) (err error) {
	if err := broker.Prepare(inv.StateDir); err != nil {
		return err
	}
	if err := a.each(filesFolder, &a.Files, func(name string, in io.Reader) error { return unpackFile(inv.StateDir, name, in) }); err != nil {
		return err
	}
	b, err := broker.Open(ctx, inv, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer b.Close()
	if stores, err := listStores(ctx, b.JetStream()); err != nil {
		return err
	} else if len(stores) > 0 {
		return fmt.Errorf("the broker already has the store %s: restore into an empty NATS account, with no gateway or worker on it", stores[0].Name)
	}
	var made []string
	err = a.each(storesFolder, &a.Stores, func(_ string, in io.Reader) error {
		lines := json.NewDecoder(in)
		var config jetstream.StreamConfig
		if err := lines.Decode(&config); err != nil {
			return err
		}
		if _, err := b.Stream(ctx, config); err != nil {
			return err
		}
		made = append(made, config.Name)
		return fill(ctx, b.JetStream(), config.Name, lines)
	})
	if err == nil {
		err = settle(b)
	}
	if err != nil { // jobs that are not settled would run again
		cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		for _, name := range made {
			if failure := b.JetStream().DeleteStream(cleanup, name); failure != nil && !b.Embedded() {
				err = errors.Join(err, fmt.Errorf("delete the stream %s before a gateway starts: %w", name, failure))
			}
		}
	}
	return err
}

// each reads the entries in one of the archive's folders, and counts them.
func (a *archive) each(folder string, count *int, read func(name string, in io.Reader) error) error {
	for _, entry := range a.File {
		name, inFolder := strings.CutPrefix(entry.Name, folder)
		if !inFolder {
			continue
		}
		in, err := entry.Open()
		if err == nil {
			err = cmp.Or(read(name, in), in.Close()) // Close repeats a read's error
		}
		if err != nil {
			return fmt.Errorf("%s: %w", entry.Name, err)
		}
		*count++
	}
	return nil
}

func unpackFile(dir, name string, in io.Reader) error {
	name, err := filepath.Localize(name)
	if err != nil {
		return fmt.Errorf("it would be outside the state folder: %w", fs.ErrInvalid)
	}
	path := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, in)
	return errors.Join(err, file.Sync(), file.Close())
}

// fill publishes a store's messages in their order, a few at a time.
func fill(ctx context.Context, js jetstream.JetStream, name string, lines *json.Decoder) error {
	const window, ackTimeout = 32, 30 * time.Second
	var sent []jetstream.PubAckFuture
	for done := false; !done || len(sent) > 0; {
		if done || len(sent) == window {
			select {
			case <-sent[0].Ok():
				sent = sent[1:]
				continue
			case err := <-sent[0].Err():
				return err
			case <-time.After(ackTimeout):
				return errors.New("the broker does not store it: check its disk")
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		var m message
		err := lines.Decode(&m)
		if done = errors.Is(err, io.EOF); done {
			continue
		} else if err != nil {
			return err
		}
		ack, err := js.PublishMsgAsync(&nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data}, jetstream.WithExpectStream(name))
		if err != nil {
			return err
		}
		sent = append(sent, ack)
	}
	return nil
}
