//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func unusedPort(t *testing.T) int {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port
}

// networkLab copies the example, and gives its sites FRR routers on loopback.
func networkLab(t *testing.T) (dir string) {
	need(t, "vtysh")
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../examples/network")); err != nil {
		t.Fatal(err)
	}
	run(t, dir, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "host_key")
	run(t, dir, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id_ed25519")
	hostKey := run(t, dir, "ssh-keygen", "-y", "-f", "host_key")
	files := map[string]string{}
	for name, site := range map[string]string{"r1": "east", "r2": "east", "r3": "west"} {
		port := fmt.Sprint(unusedPort(t))
		start(t, ".", "Server listening", "unshare", "--map-root-user", "--mount", "--uts", "sh", "testdata/router.sh", name, port, dir)
		files[site+"/hosts.yaml"] += fmt.Sprintf("%s: {hostname: 127.0.0.1, port: %s, groups: [frr]}\n", name, port)
		files["known_hosts"] += fmt.Sprintf("[127.0.0.1]:%s %s", port, hostKey)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// A network is the example's gateway, with the tokens of an engineer and a lead.
type network struct {
	t                  *testing.T
	dir, url, ann, lee string
}

// call returns what toolfab call prints, and "exit status 1" if it fails.
func (n network) call(who, task string, args ...string) string {
	out, err := exec.CommandContext(n.t.Context(), "toolfab", append([]string{"call", n.url, "nornir_" + task, "--auth", who}, args...)...).CombinedOutput()
	return fmt.Sprint(string(out), err)
}

func (n network) eventually(what string, done func() bool) {
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.t.Fatal("still waiting for", what)
		}
	}
}

// change calls cfg, and approves it once the lead has a preview.
func (n network) change(meanwhile func(preview string), args ...string) string {
	outcome := make(chan string, 1)
	go func() { outcome <- n.call(n.ann, "cfg", args...) }()
	approval := func(args ...string) string {
		return run(n.t, n.dir, "toolfab", append([]string{"approval", "--url", strings.TrimSuffix(n.url, "/mcp"), "--auth", n.lee}, args...)...)
	}
	var held []struct {
		ID      string
		Preview json.RawMessage
	}
	n.eventually("the preview", func() bool {
		return json.Unmarshal([]byte(approval("list", "--json")), &held) == nil && len(held) == 1 && strings.Contains(string(held[0].Preview), "dry_run\\\"")
	})
	meanwhile(string(held[0].Preview))
	approval("approve", held[0].ID)
	return <-outcome
}

func TestNetworkExample(t *testing.T) {
	dir := networkLab(t)
	gateway := filepath.Join(dir, "gateway")
	t.Setenv("BROKER_ADDRESS", fmt.Sprint("127.0.0.1:", unusedPort(t)))
	for _, name := range []string{"BROKER_TOKEN", "EAST_TOKEN", "WEST_TOKEN"} {
		t.Setenv(name, "the-test-value-of-"+name)
	}
	n := network{t: t, dir: dir, url: serve(t, gateway)}
	start(t, dir, "Worker ready", "toolfab", "worker", "-i", "east/inventory.yaml")
	west := exec.CommandContext(t.Context(), "toolfab", "worker", "-i", filepath.Join(dir, "west", "inventory.yaml"))
	if err := west.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = west.Wait() }) // it is killed
	n.ann = strings.TrimSpace(run(t, gateway, "toolfab", "token", "create", "ann", "--group", "netops"))
	n.lee = strings.TrimSpace(run(t, gateway, "toolfab", "token", "create", "lee", "--group", "leads"))
	n.eventually("both sites", func() bool {
		listed := strings.Join(strings.Fields(n.call(n.lee, "get_nornir_hosts")), "")
		return strings.Contains(listed, `["r1","r2","r3"]`)
	})

	st.Contains(t, n.call(n.lee, "cli", "commands=show version"), "FRRouting", "(r1)", "(r2)", "(r3)", "!exit status")
	st.Contains(t, n.call(n.lee, "parse_textfsm", "commands=sh int br", "FL=r3"), `"interface": "lo"`, `"vrf": "default"`, "!r1")
	st.Contains(t, n.call(n.lee, "cli", "commands=show nonsense", "FL=r2"), `r2: "show nonsense" was rejected: % Unknown command`, "exit status 1")
	for command, why := range map[string]string{"conf t": "no configuration mode", "start-shell": "no shells", "show version\nwr er": "no erasing", "sh tech": "Too heavy"} {
		st.Contains(t, n.call(n.ann, "cli", "commands="+command), why, "!FRRouting")
	}
	st.Contains(t, n.call(n.lee, "cfg", "FL=r1", "config=hostname lee"), "nornir_cfg", "exit status 1")

	running := func(host string) string { return n.call(n.lee, "cli", "commands=show running-config", "FL="+host) }
	outcome := n.change(func(preview string) {
		st.Contains(t, preview, "r1", "r3", "!r2", "description approved")
		st.Contains(t, running("r1,r3"), "hostname r1", "!approved")
	}, "FL=r1,r3", "config=enable password hunter2\ninterface lo\n description approved")
	st.Contains(t, outcome, `"applied": 3`, "!exit status")
	st.Contains(t, running("r1"), "description approved", "enable password REDACTED", "!hunter2")
	st.Contains(t, running("r3"), "description approved")
	st.Contains(t, running("r2"), "hostname r2", "!approved")

	outcome = n.change(func(string) {}, "FL=r2", "config=interface lo\ndescription first\nnonsense\ndescription last")
	st.Contains(t, outcome, `line 3, "nonsense", was rejected`, "2 of 4 lines were applied")
	st.Contains(t, running("r2"), "description first")

	if err := west.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	st.Contains(t, n.call(n.lee, "cli", "commands=show version"), "1 of 3 hosts failed", "r3: ", "west", "(r1)", "(r2)", "exit status 1")
}
