package sandbox

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/toolfab/toolfab/internal/inventory"
)

// project makes files in a new folder, which becomes the working folder.
func project(t *testing.T, names ...string) string {
	t.Helper()
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv(inventory.StateVariable, "")
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range names {
		must(t, os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, nil, 0o600))
	}
	return dir
}

func load(t *testing.T, path, sandbox string) inventory.Sandbox {
	t.Helper()
	must(t, os.WriteFile(path, []byte("services: {s: {command: x, sandbox: "+sandbox+"}}"), 0o600))
	inv, err := inventory.Load(path)
	must(t, err)
	return *inv.Services["s"].Sandbox
}

// enforced returns a sandbox. On a system that lacks what it needs, it checks the refusal and returns nil.
func enforced(t *testing.T, spec inventory.Sandbox) *Sandbox {
	t.Helper()
	s, err := New(spec, "id", nil)
	if err == nil {
		return s
	}
	trial := exec.Command("/bin/sh", "-c", "mount -t proc proc /proc")
	trial.SysProcAttr = namespaces()
	trial.SysProcAttr.UidMappings[0].ContainerID = 0
	if landlockVersion() >= landlockNeeded && trial.Run() == nil {
		t.Fatal(err)
	}
	if text := err.Error(); !strings.Contains(text, "it needs") && !strings.Contains(text, "forbids") {
		t.Fatalf("the refusal does not say why: %v", err)
	}
	return nil
}

func TestOnlyListedFiles(t *testing.T) {
	dir := project(t, "docs/a", "notes/a", "notes/fixed/a", "other/a")
	s := enforced(t, load(t, "inventory.yaml", "{read: [docs, notes/fixed], write: notes}"))
	if s == nil {
		return
	}
	p := startProbe(t, s, dir, "ann")
	p.can("read docs/a", "write notes/a", "write notes/b", "read notes/fixed/a", "write /tmp/mine", "write $HOME/kept", "write /dev/null", "read /etc/passwd",
		"symlink ../other/a notes/out")
	p.cannot("write docs/a", "write docs/b", "chmod docs/a", "remove docs/a", "write notes/fixed/a", "rename notes/fixed notes/free", "read other/a", "write other/b", "write b",
		"read inventory.yaml", "read notes/out", "link docs/a notes/linked", "write /b", "unmount docs", "read /proc/1/root"+dir+"/other/a")
	if text, _ := os.ReadFile("notes/b"); string(text) != "changed" {
		t.Errorf("notes/b holds %q", text)
	}
	p.Stdin.Close()
	if status := p.State().ExitCode(); status != 7 {
		t.Errorf("the exit status is %d", status)
	}
	again := startProbe(t, s, dir, "ann")
	again.can("read $HOME/kept")
	again.cannot("read /tmp/mine")
	startProbe(t, s, dir, "bob").cannot("read $HOME/kept")
}

func TestPrivateFilesUnderAListedFolder(t *testing.T) {
	dir := project(t, "conf/plain", "conf/inventory.yaml~", "conf/.toolfab/token", "conf/data/a", "vault/env", "vault/plain")
	must(t, os.Symlink("../vault/env", "conf/.env"), os.Symlink("conf", "alias"))
	s := enforced(t, load(t, "alias/inventory.yaml", "{write: "+dir+"}"))
	if s == nil {
		return
	}
	if !slices.Contains(s.Frozen, filepath.Join(dir, "conf")) {
		t.Errorf("frozen: %q", s.Frozen)
	}
	p := startProbe(t, s, dir, "")
	p.can("write conf/plain", "write alias/data/new", "read vault/plain")
	check := func() {
		t.Helper()
		for _, name := range []string{"conf/inventory.yaml", "alias/inventory.yaml", "conf/inventory.yaml~", "conf/.env", "vault/env", "conf/toolfab.lock", "conf/.toolfab/token"} {
			p.cannot("read "+name, "write "+name, "remove "+name, "link "+name+" conf/data/copy", "rename conf/data/a "+name)
		}
		p.cannot("rename conf moved", "rename vault moved", "remove alias", "unmount conf", "read conf/data/../inventory.yaml")
	}
	check()
	// As an editor saves, and as a release replaces a folder.
	must(t, os.WriteFile("conf/new", nil, 0o600), os.Rename("conf/new", "conf/inventory.yaml"), os.WriteFile("conf/toolfab.lock", nil, 0o600))
	check()
	must(t, os.Rename("conf", "before"), os.Mkdir("conf", 0o700), os.WriteFile("conf/inventory.yaml", nil, 0o600))
	check()
	p.cannot("read before/inventory.yaml")
}

func TestNoWayToOtherProcesses(t *testing.T) {
	dir := project(t, "run/a")
	t.Setenv("GATEWAY_SECRET", "/etc/passwd")
	hello := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") })
	listed, gateway := httptest.NewServer(hello), httptest.NewServer(hello)
	defer listed.Close()
	defer gateway.Close()
	abstract := "@" + dir
	for _, address := range []string{"run/agent", "agent", abstract} {
		listener, err := net.Listen("unix", address)
		must(t, err)
		defer listener.Close()
	}
	file, err := os.Open("run/a")
	must(t, err)
	defer file.Close()
	inherited, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD, 200)
	must(t, err)
	defer unix.Close(inherited)
	byName := strings.Replace(gateway.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	s := enforced(t, load(t, "inventory.yaml", fmt.Sprintf("{write: run, network: [%q, %q]}", listed.Listener.Addr(), byName)))
	if s == nil {
		return
	}
	ways := []string{
		"unix run/agent", "unix agent", "unix " + abstract, "tcp " + gateway.Listener.Addr().String(), "tcp " + listed.Listener.Addr().String(),
		fmt.Sprint("signal ", os.Getpid()), fmt.Sprintf("read /proc/%d/cmdline", os.Getpid()), fmt.Sprint("descriptor ", inherited),
	}
	free := startProbe(t, nil, dir, "")
	free.can(ways...)
	free.can("old-kernel", fmt.Sprint("pair ", unix.SOCK_STREAM|unix.SOCK_CLOEXEC))
	free.cannot("unix run/agent", fmt.Sprint("pair ", unix.SOCK_DGRAM))

	p := startProbe(t, s, dir, "")
	p.cannot(ways...)
	p.cannot("trace 1", "trace 2", "read /proc/1/environ", "read $GATEWAY_SECRET", "read /dev/tty", "keyring", "get "+gateway.URL, "get http://"+byName)
	p.can("get " + listed.URL)
	if landlockVersion() >= landlockSockets {
		p.can("listen /tmp/own", "unix /tmp/own")
	}
	for _, want := range []string{"refused a connection to " + gateway.Listener.Addr().String(), byName + ", which leads to a local or private address"} {
		if !strings.Contains(p.Stderr(), want) {
			t.Errorf("stderr lacks %q:\n%s", want, p.Stderr())
		}
	}
	// No sandbox can be made inside one, as on a system that forbids namespaces.
	if answer := p.ask("new"); !strings.Contains(answer, "it needs user namespaces") {
		t.Errorf("the refusal is %s", answer)
	}

	must(t, unix.Mkfifo("run/fifo", 0o600))
	p.can("daemon run/fifo")
	fifo, err := os.Open("run/fifo")
	must(t, err)
	defer fifo.Close()
	p.Stop(0)
	_, err = io.ReadAll(fifo) // it ends with its last writer
	must(t, err)
}

func TestRefusesWhatItCannotEnforce(t *testing.T) {
	project(t, "data/a", ".toolfab/a", ".env", "elsewhere/a")
	must(t, os.Symlink("../elsewhere", "data/link"), os.Link(".env", "data/second"))
	for sandbox, want := range map[string]string{
		"{read: missing}": "does not exist", "{read: .toolfab/a}": "kept from every sandbox", "{read: /proc}": "kept from every sandbox",
		"{write: data, read: data/link}": "which a sandbox can change", "{read: data}": "a hard link",
	} {
		if _, err := New(load(t, "inventory.yaml", sandbox), "", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", sandbox, err, want)
		}
	}
}

func TestAliasesOfBindMounts(t *testing.T) {
	table := mountTable{{"1", "/", "/"}, {"2", "/me/project", "/srv"}, {"2", "/me/project/conf", "/etc/toolfab"}, {"2", "/me/other", "/other"}}
	if got, want := table.aliases("/etc/toolfab/.env"), []string{"/etc/toolfab/.env", "/srv/conf/.env"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
