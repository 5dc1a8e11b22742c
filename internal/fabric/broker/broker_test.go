package broker_test

import (
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
)

func local(t *testing.T) *inventory.Inventory {
	inv := inventory.Default()
	inv.StateDir = filepath.Join(t.TempDir(), ".toolfab")
	return inv
}

func open(t *testing.T, inv *inventory.Inventory) *broker.Broker {
	t.Helper()
	b, err := broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	return b
}

func refused(t *testing.T, inv *inventory.Inventory, want string) {
	t.Helper()
	b, err := broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler))
	if err == nil {
		b.Close()
	}
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v, want %q and no secret", err, want)
	}
}

func TestJoinAndTakeOver(t *testing.T) {
	inv := local(t)
	first, second := open(t, inv), open(t, inv)
	if !first.Embedded() || second.Embedded() {
		t.Fatalf("embedded: first %v, second %v", first.Embedded(), second.Embedded())
	}
	if info, _ := os.Stat(inv.StateDir); runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("state folder has mode %v", info.Mode())
	}
	config := jetstream.KeyValueConfig{Bucket: "notes"}
	kv, err := first.KeyValue(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := kv.PutString(t.Context(), "k", "v"); err != nil {
		t.Fatal(err)
	}
	first.Close()
	if kv, err = second.KeyValue(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	if entry, err := kv.Get(t.Context(), "k"); err != nil || string(entry.Value()) != "v" || !second.Embedded() {
		t.Fatalf("after the take-over: %v, %v", entry, err)
	}
}

// A process that stops while it starts has asked for stores and not waited.
func TestCloseLeavesNoStoreOpen(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for range 10 {
		b := open(t, local(t))
		for name := range strings.FieldsSeq("a b c d e f g h") {
			if err := b.Conn().PublishRequest("$JS.API.STREAM.CREATE."+name, "nobody", []byte(`{"name":"`+name+`"}`)); err != nil {
				t.Fatal(err)
			}
		}
		if err := b.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestNeverOpen(t *testing.T) {
	hub := local(t)
	hub.Broker.Token = "right"
	guest := inventory.Default()
	guest.Broker.URL = []string{open(t, hub).Conn().ConnectedAddr()}
	refused(t, guest, "refused the credential")
	guest.Broker.Token = "s3cret"
	refused(t, guest, "refused the credential")
	guest.Broker.Token = "right"
	open(t, guest)
}

func TestRefusals(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	inv := local(t)
	inv.Broker.Listen = busy.Addr().String()
	refused(t, inv, "broker.listen")
	busy.Close()

	for want, config := range map[string]inventory.Broker{
		"cannot reach":     {URL: []string{"nats://me:s3cret@" + busy.Addr().String()}},
		"must look like":   {URL: []string{"nats://me:s3cret@[x"}},
		"remove them":      {URL: []string{"hub"}, Listen: ":1"},
		"shares its token": {Token: "s3cret", Workers: []inventory.WorkerCredential{{Name: "a", Token: "s3cret", Services: []string{"x"}}}},
		"needs a name":     {Workers: []inventory.WorkerCredential{{Name: "a", Services: []string{"x"}}}},
	} {
		inv.Broker = config
		refused(t, inv, want)
	}

	inv.Broker = inventory.Broker{}
	if err := os.WriteFile(filepath.Join(inv.StateDir, "version"), []byte("2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	refused(t, inv, "upgrade toolfab")
}

// The fixture is what a holder that was killed leaves, less the store of NATS.
func TestStateFolderOfVersionOne(t *testing.T) {
	inv, guest := local(t), inventory.Default()
	if err := os.CopyFS(inv.StateDir, os.DirFS("testdata/state-1")); err != nil {
		t.Fatal(err)
	}
	guest.Broker = inventory.Broker{URL: []string{open(t, inv).Conn().ConnectedAddr()}, Token: "fixture"}
	open(t, guest)
}
