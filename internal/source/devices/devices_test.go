package devices_test

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
	td "github.com/toolfab/toolfab/internal/test/testdevice"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func entry(keys string) string {
	return "{devices: {hosts: hosts.yaml, known_hosts: known_hosts, " + keys + "}}"
}

func vendors() (cisco, arista, juniper *td.Device) {
	return &td.Device{Name: "R1", Enable: "enable-Secret-2"}, &td.Device{Name: "R2", Platform: td.Arista}, &td.Device{Name: "R3", Platform: td.Juniper}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("still waiting for", what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCommands(t *testing.T) {
	t.Parallel()
	r1, r2, r3 := vendors()
	// Its lines look like prompts, and quote a rejection.
	tricky := "load 5%\nR9#\nB>\nsize 3$\n% Invalid input detected, syntax error\n" + strings.Repeat("R1#\nnetops@R3>\n", 3) + "end"
	for _, d := range []*td.Device{r1, r2, r3} {
		d.Outputs = map[string]string{"show log": tricky, "show users": "typed " + td.Password + " and " + d.Enable}
	}
	s := st.Start(t, entry(""), td.Start(t, r1, r2, r3))

	st.Equal(t, s.Call("cli", `{"commands":"show hostname"}`).Value(),
		`{"R1":{"show hostname":"Hostname: R1"},"R2":{"show hostname":"Hostname: R2"},"R3":{"show hostname":"Hostname: R3"}}`)
	var byHost map[string]map[string]string
	if err := json.Unmarshal(s.Call("cli", `{"commands":["show log","show hostname\r\nshow hostname","show users"]}`).Value(), &byHost); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"R1", "R2", "R3"} {
		st.Equal(t, byHost[name]["show log"], tricky)
		st.Equal(t, byHost[name]["show hostname (2)"], "Hostname: "+name)
	}
	st.Equal(t, byHost["R1"]["show users"], "typed *** and ***")
	st.Equal(t, s.Call("cli", `{"commands":["show a","show b"],"dry_run":true,"FM":"arista*"}`).Value(), `{"R2":{"dry_run":"show a\nshow b"}}`)

	reply := s.Fails("cli", `{"commands":["show hostname","show nothing","show never"],"FX":"R2"}`, "2 of 2 hosts failed",
		`R1: "show nothing" was rejected: % Invalid input`, `R3: "show nothing" was rejected: syntax error`)
	st.Contains(t, reply.Value(), "Hostname: R1")
	st.Contains(t, strings.Join(slices.Concat(r1.Received(), r2.Received()), "\n"), "!show never", "!show a")
	st.Equal(t, fmt.Sprint(r1.Logins(), r2.Logins(), r3.Logins()), "1 1 1")

	// A connection that has died, or that a caller left in another mode, is replaced.
	r1.Drop()
	s.Call("cli", `{"commands":"configure terminal","FL":"R2"}`)
	r3.Stop()
	reply = s.Fails("cli", `{"commands":"show hostname"}`, "1 of 3 hosts failed:\nR3: cannot connect")
	st.Contains(t, reply.Value(), "Hostname: R1", "Hostname: R2")
	st.Equal(t, fmt.Sprint(r1.Logins(), r2.Logins()), "2 2")

	for args, cause := range map[string]string{
		`{"commands":"show x","FB":"S*"}`: `no host matches FB="S*"`,
		`{"commands":"show x","fb":"R1"}`: "fb",
		`{"commands":"show x","FR":"("}`:  "FR:",
		`{"commands":" \n"}`:              "commands: it is empty",
		`{"commands":"show \u001a"}`:      `line 1 has '\x1a'`,
		`{"commands":"show x\rreload"}`:   `line 1 has '\r'`,
		`{"commands":"show ip ?"}`:        `line 1 has '?'`,
	} {
		if s.Fails("cli", args, cause).Refusal != service.BadArguments {
			t.Errorf("%s was not refused", args)
		}
	}
}

func TestAssignedHostsAndProgress(t *testing.T) {
	t.Parallel()
	r1, r2, r3 := vendors()
	s := st.Start(t, entry(""), td.Start(t, r1, r2, r3))
	var progress []string
	reply := must(s.Handle(t.Context(), &service.Request{
		Method: service.CallTool, Name: "cli", Args: []byte(`{"commands":"show hostname","FB":"R[13]"}`), Hosts: []string{"R2", "R9"},
		Sink: func(n service.Notice) {
			progress = append(progress, fmt.Sprintf("%s/%s", n.Params.Get("progress"), n.Params.Get("total")))
		},
	}))
	st.Equal(t, reply.Value(), `{"R2":{"show hostname":"Hostname: R2"},"R9":{"error":"this worker does not have that host"}}`)
	st.Equal(t, strings.Join(progress, " "), "1/2 2/2")
	st.Equal(t, s.Call("get_nornir_hosts", `{"FL":"R2","FN":true}`).Value(), `["R1","R3"]`)
	st.Equal(t, s.Call("get_nornir_hosts", `{"FL":"R1","details":true}`).Value(),
		fmt.Sprintf(`{"R1":{"hostname":"127.0.0.1","port":%d,"platform":"cisco_ios","groups":[]}}`, r1.Port()))
	st.Contains(t, must(json.Marshal(s.Catalog())), `"name":"R3"`, "!"+td.Password, "!"+r1.Enable, "!"+td.User)
	st.Equal(t, fmt.Sprint(r1.Logins(), r3.Logins()), "0 0")
}

func TestConfiguration(t *testing.T) {
	t.Parallel()
	r1, r2, r3 := vendors()
	s := st.Start(t, entry(""), td.Start(t, r1, r2, r3))
	running := func() string { return r1.Running() + "|" + r2.Running() + "|" + r3.Running() }

	s.Fails("cfg", `{"config":"ntp server a"}`, "needs a filter")
	s.Fails("cfg", `{"config":"ntp server a","FN":true}`, "needs a filter")
	s.Fails("cfg", `{"config":"!\nend","FB":"*"}`, "no statement")
	s.Fails("cfg", `{"config":"banner motd ^C\n# Keep out\n^C","FB":"*"}`, "a banner of several lines")
	s.Call("cfg", `{"config":"banner motd #Keep out#","dry_run":true,"FL":"R1"}`)
	st.Equal(t, s.Call("cfg", `{"config":["interface e1"," description x"],"dry_run":true,"FB":"R[12]"}`).Value(),
		`{"R1":{"dry_run":"interface e1\ndescription x"},"R2":{"dry_run":"interface e1\ndescription x","diff":"+ interface e1\n+ description x"}}`)
	st.Equal(t, s.Call("cfg", `{"config":"set system location \"a; b\"","dry_run":true,"FL":"R3"}`).Value(),
		`{"R3":{"dry_run":"set system location \"a; b\"","diff":"+ set system location \"a; b\""}}`)
	// Nobody approves a dry run, so nothing in it may act.
	before := len(r2.Received()) + len(r3.Received())
	for _, line := range []string{"do reload", "reload now", "top commit", "up 1 commit", "run request system reboot", "bash", "do configure terminal", "en", "set x | save y", "ip x; reload", "wr", "cop run start"} {
		st.Contains(t, s.Call("cfg", fmt.Sprintf(`{"config":[%q,"hostname x"],"dry_run":true,"FB":"R[23]"}`, line)).Value(), "no diff: line 1", `!"diff"`)
	}
	s.Fails("cfg", `{"config":"ntp a\ncomm\nntp b","dry_run":true,"FB":"R[23]"}`, "R2, R3: line 2 is a commit")
	st.Equal(t, fmt.Sprint(r1.Logins(), len(r2.Received())+len(r3.Received())-before, running()), "0 0||")

	reply := s.Fails("cfg", `{"config":"first\nbad line\nthird","FB":"*"}`,
		`R1: line 2, "bad line", was rejected: % Invalid input detected at '^' marker. 1 of 3 lines were applied, and remain`,
		`R2: line 2, "bad line", was rejected: % Invalid input. Nothing was committed`)
	st.Contains(t, reply.Value(), `"R1":{"applied":1,`, `"R3":{"applied":0,`)
	s.Fails("cfg", `{"config":"conflict","FB":"R[23]"}`, "R2, R3: the commit was rejected: error: configuration check-out failed")
	s.Fails("cfg", `{"config":"exit\nreload","FB":"R1"}`, "line 1 left configuration mode, so the rest was not sent")
	s.Fails("cfg", `{"config":"bad line\nthird","FB":"R1"}`, "marker. No other line was sent")
	s.Fails("cfg", `{"config":"third\nend\nwrite memory","FB":"*"}`, `"write memory" comes after end`)
	s.Fails("cfg", `{"config":"third\nconf t\nfourth","FB":"R2"}`, "line 2 would leave the configuration session")
	st.Equal(t, running(), "first||")
	st.Contains(t, strings.Join(slices.Concat(r1.Received(), r2.Received(), r3.Received()), "\n"), "!third", "!reload")

	st.Equal(t, s.Call("cfg", `{"config":"! note\nconf t\ninterface e1\n mtu 9000\nend\n","FB":"*"}`).Value(),
		`{"R1":{"applied":2},"R2":{"applied":2,"diff":"+ interface e1\n+ mtu 9000"},"R3":{"applied":2,"diff":"+ interface e1\n+ mtu 9000","output":"commit complete"}}`)
	st.Equal(t, running(), "first\ninterface e1\nmtu 9000|interface e1\nmtu 9000|interface e1\nmtu 9000")
	st.Equal(t, fmt.Sprint(r1.Logins(), r2.Logins(), r3.Logins()), "1 1 1")

	// A change whose connection is lost is not sent again.
	var dropping sync.WaitGroup
	dropping.Go(func() {
		for !slices.Contains(r1.Received(), "show hang") && t.Context().Err() == nil {
			time.Sleep(time.Millisecond)
		}
		r1.Drop()
	})
	s.Fails("cfg", `{"config":"once\nshow hang\nnever","FL":"R1"}`, `line 2, "show hang", got no answer and may have taken effect: the device closed the connection. 1 of 3`)
	dropping.Wait()
	st.Equal(t, fmt.Sprint(strings.Count(r1.Running(), "once"), r1.Logins()), "1 1")
	if s.Tool("cfg").Repeatable() {
		t.Error("a gateway may repeat cfg")
	}
}

func TestADeviceThatHangsOrFloodsCostsOnlyItself(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ entry, command, cause string }{
		"prompt": {entry("prompt_timeout: 2s"), "show hang", `"show hang": no prompt came within 2s (devices.prompt_timeout)`},
		"call":   {"{timeout: 3s, " + entry("")[1:], "show hang", `"show hang": the call ran out of time`},
		"flood":  {entry("") + "\nlimits: {result: 1MB}", "show flood", `"show flood": the output is too large (limits.result)`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sick, well := &td.Device{Name: "R1"}, &td.Device{Name: "R2", Outputs: map[string]string{test.command: "fine"}}
			s := st.Start(t, test.entry, td.Start(t, sick, well))
			st.Contains(t, s.Fails("cli", `{"commands":"`+test.command+`"}`, "1 of 2 hosts failed:\nR1: "+test.cause).Value(), "fine")
			eventually(t, "the connection to close", func() bool { return sick.Open() == 0 })
			s.Call("cli", `{"commands":"show hostname"}`)
		})
	}
}

func TestPool(t *testing.T) {
	t.Parallel()
	var devices []*td.Device
	for i := range 5 {
		devices = append(devices, &td.Device{Name: fmt.Sprint("R", i)})
	}
	files := td.Start(t, devices...)
	open := func() (n int) {
		for _, d := range devices {
			n += d.Open()
		}
		return n
	}
	s := st.Start(t, entry("max_connections: 2"), files)
	var callers sync.WaitGroup
	for i := range 6 {
		callers.Go(func() { _, _ = s.Do(t.Context(), "cfg", fmt.Sprintf(`{"config":["a%d","b%[1]d"],"FL":"R0"}`, i)) })
	}
	callers.Wait()
	lines := strings.Fields(devices[0].Running())
	if len(lines) != 12 || devices[0].Logins() != 1 {
		t.Fatalf("%d logins applied %q", devices[0].Logins(), lines)
	}
	for pair := range slices.Chunk(lines, 2) {
		st.Equal(t, pair[1], "b"+pair[0][1:])
	}
	s.Call("cli", `{"commands":"show hostname"}`)
	eventually(t, "at most two connections", func() bool { return open() <= 2 })
	s.Host.Shutdown(t.Context())
	eventually(t, "a stopped service's connections to close", func() bool { return open() == 0 })

	st.Start(t, entry("idle: 50ms"), files).Call("cli", `{"commands":"show hostname"}`)
	eventually(t, "idle connections to close", func() bool { return open() == 0 })
}

func TestSigningIn(t *testing.T) {
	_, private, _ := ed25519.GenerateKey(nil)
	r1 := &td.Device{Name: "R1", Enable: "enable-Secret-2", Key: must(ssh.NewSignerFromKey(private)).PublicKey()}
	r2, r3 := &td.Device{Name: "R2"}, &td.Device{Name: "R3"}
	td.Start(t, r1, r2, r3)
	_, otherKey, _ := strings.Cut(td.Files(r1)["known_hosts"], " ")
	host := func(d *td.Device, keys string) string { return fmt.Sprintf("{port: %d, %s}", d.Port(), keys) }
	const password = "password: " + td.Password
	files := st.Files{
		"known_hosts":   td.Files(r1)["known_hosts"] + fmt.Sprintf("[127.0.0.1]:%d %s", r2.Port(), otherKey),
		"defaults.yaml": "{hostname: 127.0.0.1, platform: ios, username: " + td.User + "}",
		"id":            string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, "")))),
		"locked":        string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("open sesame"))))),
		"hosts.yaml": strings.Join([]string{
			"agent: " + host(r1, ""),
			"key: " + host(r1, "connection_options: {netmiko: {extras: {key_file: id}}}"),
			"locked: " + host(r1, "connection_options: {scrapli: {extras: {auth_private_key: locked, auth_private_key_passphrase: open sesame}}}"),
			"x-locked: " + host(r1, "connection_options: {scrapli: {extras: {auth_private_key: locked}}}"),
			"x-password: " + host(r1, "password: not-the-one"),
			"x-enable: " + host(r1, password+", connection_options: {netmiko: {extras: {secret: not-the-one}}}"),
			"x-changed: " + host(r2, password),
			"x-unknown: " + host(r3, password),
			"x-platform: " + host(r1, password+", platform: arista_os"),
		}, "\n"),
	}
	t.Setenv("SSH_AUTH_SOCK", "")
	s := st.Start(t, entry("defaults: defaults.yaml"), files)
	reply := s.Fails("cli", `{"commands":"show hostname"}`, "7 of 9 hosts failed", "!not-the-one",
		"agent: it has no credentials, and no SSH agent", "x-locked: cannot use", "x-password: it refused to sign in",
		"x-enable: after signing in: it refused the enable secret", "x-changed: its host key has changed", "known_hosts:2",
		"x-unknown: its host key is not known", `hosts.yaml:9: the platform "arista_os" is not known`, "arista_eos")
	st.Contains(t, reply.Value(), `"key":{"show hostname":"Hostname: R1"},"locked":{"show hostname":"Hostname: R1"}`)
	st.Equal(t, fmt.Sprint(r2.Logins(), r3.Logins()), "0 0")
	s.Fails("cfg", `{"config":"x","FL":"key"}`, "no line was sent: check the user's rights and the enable secret")

	// A corrected host key needs no reload.
	must(0, os.WriteFile(filepath.Join(filepath.Dir(s.Inventory.Path), "known_hosts"), []byte(td.Files(r1, r2, r3)["known_hosts"]), 0o600))
	s.Call("cli", `{"commands":"show hostname","FL":"x-changed,x-unknown"}`)

	if runtime.GOOS != "windows" {
		startAgent(t, private)
		s.Call("cli", `{"commands":"show hostname","FL":"agent"}`)
	}
}

func startAgent(t *testing.T, key ed25519.PrivateKey) {
	dir := must(os.MkdirTemp("", "agent")) //nolint:usetesting // a socket's path must be short
	listener, keys := must(net.Listen("unix", filepath.Join(dir, "s"))), agent.NewKeyring()
	must(0, keys.Add(agent.AddedKey{PrivateKey: key}))
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keys, conn) // it ends when the client hangs up
			conn.Close()
		}
	}()
	t.Cleanup(func() {
		listener.Close()
		os.RemoveAll(dir)
	})
	t.Setenv("SSH_AUTH_SOCK", listener.Addr().String())
}

func TestHostFilesReload(t *testing.T) {
	t.Parallel()
	dir := st.Files{"hosts.yaml": "R1: {port: many}"}.Write(t)
	write := func(text string) { must(0, os.WriteFile(filepath.Join(dir, "hosts.yaml"), []byte(text), 0o600)) }
	s := st.Try(t, dir, entry(""))
	st.Contains(t, s.Catalog().Error, "hosts.yaml:1: R1: the port must be a number")
	write("R1:\nR2:\n")
	s.Await(service.Ready)
	write("R3: [")
	eventually(t, "the fault to be logged", func() bool { return strings.Contains(s.Log(), "the old ones still serve") })
	st.Equal(t, s.Call("get_nornir_hosts", "").Value(), `["R1","R2"]`)
	examine := func() service.Finding { return s.Host.Examine(t.Context(), s.Host.Names()[0]) }
	st.Contains(t, fmt.Sprint(examine()), "degraded", "the old hosts still serve", "hosts.yaml:", "not valid YAML")
	write("R3:\n")
	eventually(t, "the fault to clear", func() bool { return examine().State == service.Ready })
}

func TestEnableThatIsRejectedDoesNotBlameTheSecret(t *testing.T) {
	t.Parallel()
	r1 := &td.Device{Name: "R1", Enable: "enable-Secret-2", Outputs: map[string]string{"enable": "% Unknown command"}}
	st.Start(t, entry(""), td.Start(t, r1)).Fails("cli", `{"commands":"show hostname"}`, `"enable" was rejected: check its platform`)
}

func TestTemplates(t *testing.T) {
	t.Parallel()
	r1, r2, _ := vendors()
	r1.Outputs = map[string]string{"sh int": "e1 up 1500\ne2 down 9000", "show users": "username ann secret 0 hunter2", "show odd": "what"}
	files := td.Start(t, r1, r2)
	const header = "# Comment\nTemplate, Hostname, Platform, Command\n\n"
	maps.Copy(files, st.Files{
		"t/index": header + "x.textfsm, .*, cisco_ios, sh[[ow]] ver(?!y)\nstate.textfsm:mtu.textfsm, .*, cisco_ios, sh[[ow]] int[[erfaces]]\n" +
			"name.textfsm, .*, cisco_ios|arista_eos, sh[[ow]] hostn[[ame]]\nlook.textfsm, .*, cisco_ios, show look\nusers.textfsm, .*, cisco_ios, show (users|odd)\n",
		"t/state.textfsm":                    "Value Key PORT (\\S+)\nValue STATE (up|down)\n\nStart\n  ^${PORT} ${STATE} -> Record\n",
		"t/mtu.textfsm":                      "Value Key PORT (\\S+)\nValue MTU (\\d+)\n\nStart\n  ^${PORT} down ${MTU}$$ -> Record\n",
		"t/name.textfsm":                     "\uFEFFValue List NAME (\\S+)\r\n\r\nStart\r\n  ^Hostname: ${NAME}\r\n",
		"t/look.textfsm":                     "Value A (\\S+)\n\nStart\n  ^(?!total)${A} -> Record\n",
		"t/users.textfsm":                    "Value PIN (\\S+)\n\nStart\n  ^username .* ${PIN}$$ -> Record\n  ^. -> Error\n",
		"u/arista_eos_show_hostname.textfsm": "Value NAME (\\S+)\n\nStart\n  ^Hostname: ${NAME}\n",
	})
	s := st.Start(t, entry("templates: t"), files)
	st.Equal(t, s.Call("parse_textfsm", `{"commands":"show hostname"}`).Value(), `{"R1":{"show hostname":[{"name":["R1"]}]},"R2":{"show hostname":[{"name":["R2"]}]}}`)
	st.Equal(t, s.Call("parse_textfsm", `{"commands":["sh int","show users"],"FL":"R1"}`).Value(),
		`{"R1":{"sh int":[{"port":"e1","state":"up"},{"port":"e2","state":"down","mtu":"9000"}],"show users":[{"pin":"REDACTED"}]}}`)
	s.Fails("parse_textfsm", `{"commands":"show look"}`, "look.textfsm:4: it needs lookaround", `R2: no template for "show look" on arista_eos`)
	s.Fails("parse_textfsm", `{"commands":"show version","FL":"R1"}`, "index:4: it needs lookaround")
	s.Fails("parse_textfsm", `{"commands":"show odd","FL":"R1"}`, "the output does not fit", "users.textfsm")
	st.Contains(t, strings.Join(r1.Received(), "\n"), "!show look", "!show version")

	st.Contains(t, st.Start(t, entry("templates: u"), files).Fails("parse_textfsm", `{"commands":"show hostname"}`, "add cisco_ios_show_hostname.textfsm").Value(), `[{"name":"R2"}]`)
	st.Start(t, entry(""), files).Fails("parse_textfsm", `{"commands":"show hostname"}`, "set devices.templates")
}

func TestAnInterruptedChangeLeavesNoSession(t *testing.T) {
	t.Parallel()
	_, eos, _ := vendors()
	s := st.Start(t, entry(""), td.Start(t, eos))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var call sync.WaitGroup
	call.Go(func() { _, _ = s.Do(ctx, "cfg", `{"config":"ntp a\nshow hang\nntp b","FL":"R2"}`) })
	eventually(t, "the change to hang", func() bool { return slices.Contains(eos.Received(), "show hang") })
	st.Equal(t, fmt.Sprint(eos.Pending()), "1")
	cancel()
	call.Wait()
	eventually(t, "the cancelled session to be aborted", func() bool { return eos.Pending() == 0 })

	// A service that stops waits for that.
	s.Fails("cfg", `{"config":"ntp a\nexit\nntp b","FL":"R2"}`, "line 2 left configuration mode")
	s.Host.Shutdown(t.Context())
	st.Equal(t, fmt.Sprint(eos.Pending(), "|", eos.Running()), "0|")
}

func TestAHostThatCannotBeUsedIsReported(t *testing.T) {
	t.Parallel()
	s := st.Start(t, entry(""), st.Files{"hosts.yaml": "a: {hostname: 127.0.0.1/8}\nb: {hostname: '127.0.0.1:22'}\nc: {hostname: '::1'}\n" +
		"d: &d {connection_options: {netmiko: {extras: {key_file: gone}}}}\ne: *d\nhosts: {R1: {platform: ios}}"})
	st.Contains(t, s.Log(), "hosts.yaml:1: a: the hostname cannot", "hosts.yaml:2: b: the hostname cannot", "!c: the hostname",
		"hosts.yaml:4: d: its private key cannot be read", "!e: its private key", "hosts.yaml:6: hosts: this is read as the name of a host")
}

func TestADeviceHasOneUserAcrossAReload(t *testing.T) {
	t.Parallel()
	r1 := &td.Device{Name: "R1"}
	s := st.Start(t, entry("prompt_timeout: 5m"), td.Start(t, r1))
	ctx, cancel := context.WithCancel(t.Context())
	var call sync.WaitGroup
	defer call.Wait()
	defer cancel()
	call.Go(func() { _, _ = s.Do(ctx, "cli", `{"commands":"show hang"}`) })
	eventually(t, "the call to hang", func() bool { return slices.Contains(r1.Received(), "show hang") })

	edited := must(st.Load(t, filepath.Dir(s.Inventory.Path), entry("idle: 1m")))
	must(0, s.Host.Reload(t.Context(), edited, func() error { return nil }))
	replacement := s.Host.Get(s.Host.Names()[0])
	show := func(ctx context.Context) (*service.Reply, error) {
		return replacement.Handle(ctx, &service.Request{Method: service.CallTool, Name: "cli", Args: []byte(`{"commands":"show hostname"}`)})
	}
	soon, stop := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer stop()
	_, _ = show(soon) // it waits for the device until its time is up
	st.Equal(t, fmt.Sprint(r1.Logins()), "1")
	cancel()
	st.Contains(t, must(show(t.Context())).Value(), "Hostname: R1")
}
