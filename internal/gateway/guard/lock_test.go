package guard

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
)

type offer struct{ service.Offer }

func (*offer) Handle(context.Context, *service.Request) (*service.Reply, error) { return nil, nil }

func services(t *testing.T, defs ...string) *service.Set {
	set, net, catalog := new(service.Set), new(offer), &service.Catalog{State: service.Ready}
	for _, def := range defs {
		tool, err := service.ParseTool([]byte(def))
		if err != nil {
			t.Fatal(err)
		}
		catalog.Tools = append(catalog.Tools, tool)
	}
	net.Publish(catalog)
	set.Put("net", net)
	set.Put("away", new(offer))
	set.Put("fastmcp", net)
	return set
}

const cli = `{"name":"cli","inputSchema":{"type":"object","maximum":9007199254740993},"description":"Run\u200b a \u003ccommand>."}`

func TestVersionOneReadsAndWritesBack(t *testing.T) {
	locked, err := ReadLock("testdata/v1.lock")
	if err != nil {
		t.Fatal(err)
	}
	if drift := locked.Drift(services(t, cli)); len(drift) > 0 {
		t.Errorf("the same tool, spelled otherwise, drifts: %v", drift)
	}
	path := filepath.Join(t.TempDir(), "toolfab.lock")
	if err := locked.Updated(services(t, cli)).Write(path); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(path)
	if want, _ := os.ReadFile("testdata/v1.lock"); !bytes.Equal(got, bytes.ReplaceAll(want, []byte("\r"), nil)) {
		t.Errorf("got\n%s", got)
	}
}

func TestDetailsAndHostsReadAndWriteBack(t *testing.T) {
	locked, err := ReadLock("testdata/v1-full.lock")
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "toolfab.lock")
	if err := locked.Updated(new(service.Set)).Write(path); err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(path)
	if want, _ := os.ReadFile("testdata/v1-full.lock"); !bytes.Equal(got, bytes.ReplaceAll(want, []byte("\r"), nil)) {
		t.Errorf("got\n%s", got)
	}
}

func TestWriteKeepsPermissions(t *testing.T) {
	path := filepath.Join(t.TempDir(), "toolfab.lock")
	for _, want := range []fs.FileMode{0o644, 0o640} {
		if err := new(Lock).Write(path); err != nil {
			t.Fatal(err)
		}
		if info, _ := os.Stat(path); info.Mode() != want && runtime.GOOS != "windows" {
			t.Errorf("got %v, want %v", info.Mode(), want)
		}
		if err := os.Chmod(path, 0o640); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDrift(t *testing.T) {
	locked, _ := ReadLock("testdata/v1.lock")
	drift := locked.Drift(services(t, strings.Replace(cli, "93", "92", 1), `{"name":"extra"}`))
	if len(drift) != 2 || drift[0].Kind != ToolChanged || drift[1].Kind != ToolAdded || !strings.Contains(drift[0].Diff, `+    "maximum": 9007199254740992`) {
		t.Errorf("got %v", drift)
	}
	if drift := locked.Drift(services(t)); len(drift) != 1 || drift[0].Kind != ToolRemoved {
		t.Errorf("got %v", drift)
	}
}

func TestReadRefuses(t *testing.T) {
	for text, want := range map[string]string{`{"version":2,"services":[]}`: "upgrade toolfab", "{\n<<<<<<<": "lock:2: not a lock file (invalid character '<'", "": "not a lock file", "{}": "it has no version"} {
		path := filepath.Join(t.TempDir(), "toolfab.lock")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadLock(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
