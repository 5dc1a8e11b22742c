package auth

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/gateway/builtin"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T) (*Tokens, string) {
	inv := inventory.Default()
	inv.StateDir = t.TempDir()
	b := must(broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { b.Close() })
	return must(OpenTokens(b)), inv.StateDir
}

func TestToolsStoreOnlyHashes(t *testing.T) {
	s, dir := open(t)
	tasks := builtin.New(builtin.Config{Private: s.Tools()})
	for _, step := range [][3]string{
		{"store", `{"username":"alice","token":"hunter2","groups":["ops"],"expire":60}`, `"username":"alice","groups":["ops"]`},
		{"store", `{"username":"bob","token":"hunter2"}`, "belongs to another user"},
		{"store", `{"username":"bob"}`, `"token":"tf_`},
		{"store", `{"username":"a\nb"}`, "cannot name a user"},
		{"store", `{"username":"old","token":"stale","expire":1e-9}`, `"expires"`},
		{"check", `{"token":"stale"}`, "false"},
		{"check", `{"token":"hunter2"}`, "true"},
		{"list", `{"username":"alice"}`, `"username":"alice"`},
		{"delete", `{}`, "say which"},
		{"delete", `{"username":"bob","token":"hunter2"}`, "false"},
		{"delete", `{"username":"bob"}`, "true"},
		{"list", `{"username":"bob"}`, "[]"},
	} {
		req := &service.Request{Method: service.CallTool, Name: "bearer_token_" + step[0], Args: []byte(step[1]), Caller: service.Caller{Operator: true}}
		if got := must(tasks.Handle(t.Context(), req)).Text(); !strings.Contains(got, step[2]) || strings.Contains(got, "hunter2") {
			t.Errorf("%v: got %s", step, got)
		}
	}
	must(s.Use(t.Context(), "hunter2"))
	if infos := must(s.List(t.Context())); infos[0].LastUsed.IsZero() || !infos[1].LastUsed.IsZero() {
		t.Errorf("last uses: %+v", infos)
	}
	s.broker.Close()
	var disk []byte
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, _ error) error {
		data, _ := fs.ReadFile(os.DirFS(dir), path)
		disk = append(disk, data...)
		return nil
	})
	if bytes.Contains(disk, []byte("hunter2")) || !bytes.Contains(disk, []byte(hashOf("hunter2"))) {
		t.Error("the state folder has the token, or lacks its hash")
	}
}

func TestDeletionHoldsWhenItsNewsIsLost(t *testing.T) {
	s, _ := open(t)
	deaf := must(OpenTokens(s.broker))
	deaf.Close()
	must(s.Add(t.Context(), "hunter2", "alice", nil, 0))
	must(deaf.Use(t.Context(), "hunter2"))
	must(s.Delete(t.Context(), TokenMatch{User: "alice"}))
	deaf.cache.Load().Range(func(_, e any) bool { // a second passes
		e.(*entry).read = e.(*entry).read.Add(-time.Second)
		e.(*entry).refreshing.Store(true)
		return true
	})
	if _, err := deaf.Use(t.Context(), "hunter2"); !errors.Is(err, errUnknownToken) {
		t.Errorf("got %v", err)
	}
}

func TestStoredVersions(t *testing.T) {
	s, _ := open(t)
	kv, stored := must(s.bucket.Open(t.Context())), must(os.ReadFile("testdata/token-v1.json"))
	must(kv.Put(t.Context(), "token.f52fbd32b2b3b86ff88ef6c490628285f482af15ddcb29541f94bcf526a3f6c7", stored))
	if info := must(s.Use(t.Context(), "hunter2")); info.User != "alice" || info.Groups[0] != "netops" {
		t.Errorf("got %+v", info)
	}
	must(kv.Put(t.Context(), recordKey+hashOf("new"), []byte(`{"v":2}`)))
	if _, err := s.Use(t.Context(), "new"); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("got %v", err)
	}
}
