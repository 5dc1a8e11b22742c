//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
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

// networkLab copies the example, and points its worker at an sshd that plays a
// router: commands go to a real shell whose only program is show.
func networkLab(t *testing.T) (dir string) {
	port := unusedPort(t)
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	dir = t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("../examples/network")); err != nil {
		t.Fatal(err)
	}
	read := func(name string) string {
		data, _ := os.ReadFile(filepath.Join(dir, name))
		return string(data)
	}
	run(t, dir, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "host_key")
	run(t, dir, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "worker/id_ed25519")
	for name, text := range map[string]string{
		// The first value of a key wins.
		"worker/ssh_config":  fmt.Sprintf("Host *\nHostName 127.0.0.1\nPort %d\nUser %s\nIdentityAgent none\n%s", port, me.Username, read("worker/ssh_config")),
		"worker/known_hosts": fmt.Sprintf("[127.0.0.1]:%d %s", port, read("host_key.pub")),
		"show":               "#!/bin/sh\necho \"you asked for $*\"\necho 'username admin password 7 hunter2'\necho 'snmp-server community hunter3 RO'\n",
		"router":             fmt.Sprintf("#!/bin/sh\ncd '%s'\n[ -n \"$SSH_ORIGINAL_COMMAND\" ] || exec cat >>applied\nPATH=$PWD exec /bin/sh -c \"$SSH_ORIGINAL_COMMAND\"\n", dir),
		"sshd_config": fmt.Sprintf("ListenAddress 127.0.0.1:%d\nHostKey %s/host_key\nAuthorizedKeysFile %[2]s/worker/id_ed25519.pub\nForceCommand %[2]s/router\n"+
			"PidFile none\nStrictModes no\nUsePAM no\nAuthenticationMethods publickey\nDisableForwarding yes\nPermitUserRC no\n", port, dir),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	if os.Geteuid() == 0 { // only then does sshd want the folder that its service would make
		if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
			t.Fatal(err)
		}
	}
	start(t, dir, "Server listening", "sshd", "-D", "-e", "-f", filepath.Join(dir, "sshd_config"))
	return dir
}

func TestNetworkExample(t *testing.T) {
	dir := networkLab(t)
	gateway := filepath.Join(dir, "gateway")
	t.Setenv("BROKER_ADDRESS", fmt.Sprint("127.0.0.1:", unusedPort(t)))
	t.Setenv("BROKER_TOKEN", "the-token-of-the-test-broker")
	t.Setenv("EDGE_TOKEN", "the-token-of-the-test-worker")
	url := serve(t, gateway)
	start(t, dir, "Worker ready", "toolfab", "worker", "-i", "worker/inventory.yaml")
	token := func(name, group string) string {
		return strings.TrimSpace(run(t, gateway, "toolfab", "token", "create", name, "--group", group))
	}
	ann, lee := token("ann", "netops"), token("lee", "leads")
	call := func(who, tool string, args ...string) string {
		out, _ := exec.CommandContext(t.Context(), "toolfab", append([]string{"call", url, tool, "--auth", who}, args...)...).CombinedOutput()
		return string(out)
	}
	eventually := func(what string, done func() bool) {
		for deadline := time.Now().Add(20 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("still waiting for", what)
			}
		}
	}
	eventually("the worker's tools", func() bool { return strings.Contains(run(t, dir, "toolfab", "list", url, "--auth", ann), "net_cli") })

	st.Contains(t, call(lee, "net_cli", "host=r1", "command=show running-config"), "you asked for running-config", "password 7 [REDACTED]", "!hunter")
	st.Contains(t, call(ann, "net_cli", "host=r3", "command=show version"), "r1", "!you asked")
	st.Contains(t, call(ann, "net_cli", "host=r1", "command=show tech-support"), "Too heavy")
	for _, command := range []string{"show x; echo >marker", "show x\necho >marker", "show $(echo >marker)", "echo show"} {
		st.Contains(t, call(ann, "net_cli", "host=r1", "command="+command), "pattern", "!you asked")
	}
	st.Contains(t, call(lee, "net_cfg", "host=r1", "config=banner lee"), "net_cfg", "error")

	outcome := make(chan string, 1)
	go func() { outcome <- call(ann, "net_cfg", "host=r2", "config=ntp server 192.0.2.1") }()
	approval := []string{"--url", strings.TrimSuffix(url, "/mcp"), "--auth", lee}
	var held []struct{ ID string }
	eventually("the held call", func() bool {
		err := json.Unmarshal([]byte(run(t, dir, "toolfab", append([]string{"approval", "list", "--json"}, approval...)...)), &held)
		return err == nil && len(held) == 1
	})
	for _, name := range []string{"marker", "applied"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			t.Errorf("a call that was refused or is held reached the device: %s", name)
		}
	}
	run(t, dir, "toolfab", append([]string{"approval", "approve", held[0].ID}, approval...)...)
	st.Contains(t, <-outcome, "!error")
	applied, _ := os.ReadFile(filepath.Join(dir, "applied"))
	st.Equal(t, applied, "configure terminal\nntp server 192.0.2.1\nend\n")
}
