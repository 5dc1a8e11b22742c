package backup_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/backup"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func folder(t *testing.T) *inventory.Inventory {
	return &inventory.Inventory{StateDir: filepath.Join(t.TempDir(), "state")}
}

func open(t *testing.T, inv *inventory.Inventory) *broker.Broker {
	b := must(broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { b.Close() })
	return b
}

func settled(*broker.Broker) error { return nil }

func TestABackupOfVersion1IsRestored(t *testing.T) {
	inv := folder(t)
	must(backup.Restore(t.Context(), "testdata/v1.zip", inv, settled))
	tokens := must(open(t, inv).JetStream().KeyValue(t.Context(), "toolfab_tokens"))
	testapp.Contains(t, must(tokens.Get(t.Context(), must(tokens.Keys(t.Context()))[0])).Value(), `"username":"ann"`)
	testapp.Equal(t, must(os.ReadFile(filepath.Join(inv.StateDir, "shell_history"))), "show jobs\n")
}

func TestKeysThatAreRewrittenDuringABackupAreAllInIt(t *testing.T) {
	const keys = 2000
	ctx, from, to, path := t.Context(), folder(t), folder(t), filepath.Join(t.TempDir(), "backup")
	b := open(t, from)
	notes := must(b.KeyValue(ctx, jetstream.KeyValueConfig{Bucket: "toolfab_notes"}))
	for i := range keys {
		must(notes.Create(ctx, strconv.Itoa(i), nil))
	}
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range keys {
			must(notes.Put(ctx, strconv.Itoa(keys-1-i), []byte("again")))
		}
	})
	must(backup.Write(ctx, path, b, from.StateDir))
	writer.Wait()
	must(backup.Restore(ctx, path, to, settled))
	if got := must(must(open(t, to).JetStream().KeyValue(ctx, "toolfab_notes")).Keys(ctx)); len(got) != keys {
		t.Errorf("%d of %d keys were restored", len(got), keys)
	}
}

func TestARestoreThatFailsLeavesNothing(t *testing.T) {
	whole := must(os.ReadFile("testdata/v1.zip"))
	archive := func(files map[string]string) []byte {
		var out bytes.Buffer
		w := zip.NewWriter(&out)
		for _, name := range slices.Sorted(maps.Keys(files)) {
			must(must(w.Create(name)).Write([]byte(files[name])))
		}
		w.Close()
		return out.Bytes()
	}
	for want, data := range map[string][]byte{
		"not a whole backup":       whole[:len(whole)/2],
		"toolfab backup wrote":     archive(map[string]string{"notes.txt": ""}),
		"upgrade toolfab":          archive(map[string]string{"toolfab-backup.json": `{"version":2}`}),
		"outside the state folder": archive(map[string]string{"toolfab-backup.json": `{"version":1}`, "files/../../stray": ""}),
		"cannot settle":            whole,
	} {
		inv, path := folder(t), filepath.Join(t.TempDir(), "backup")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := backup.Restore(t.Context(), path, inv, func(*broker.Broker) error { return errors.New("cannot settle") })
		if err == nil {
			t.Fatalf("no error, want %q", want)
		}
		testapp.Contains(t, err.Error(), want)
		must(backup.Restore(t.Context(), "testdata/v1.zip", inv, settled)) // the folder is still empty
	}
}

func TestTheKeyOfUsersCredentialsStaysOut(t *testing.T) {
	from, to, path := folder(t), folder(t), filepath.Join(t.TempDir(), "backup")
	b := open(t, from)
	for _, name := range []string{inventory.KeyFile, "notes"} {
		if err := os.WriteFile(filepath.Join(from.StateDir, name), []byte("text"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	must(backup.Write(t.Context(), path, b, from.StateDir))
	must(backup.Restore(t.Context(), path, to, settled))
	testapp.Equal(t, must(os.ReadFile(filepath.Join(to.StateDir, "notes"))), "text")
	if _, err := os.Stat(filepath.Join(to.StateDir, inventory.KeyFile)); err == nil {
		t.Error("the backup has the key")
	}
}
