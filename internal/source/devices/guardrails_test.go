package devices

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/guardrail"
)

func TestCommandGuardrails(t *testing.T) {
	var rules []*guardrail.CallRule
	for _, g := range commandGuardrails([]string{"clear counters", "request", "write"}) {
		rule, err := guardrail.CompileCall(g.Description, g)
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	for want, commands := range map[string][]string{
		"": {
			"show version", "SH IP INT BRI", "  show clock  ", "show a\n\nshow b\n", "display current-configuration", "dis cur", "ping 2001:db8::1 vrf red",
			"traceroute 192.0.2.1", "dir flash:", "show reload", "show configuration | display set | match reboot | no-more", "show run | i ^interface",
			"show run|sec bgp", "show int | include (up|down)$", `show log | match "up|down" | count`, `show log | match "link up"`, `show ip route | i 10\.1\.`,
			"show interfaces ge-0/0/0.0 terse", "show ip bgp community 65000:1", "show version | json", "clear  counters e1", "write memory",
			"show ip bgp regexp _65000$", "show ip bgp regexp ^$ | count", `show route aspath-regex ".* 65000$"`, "show configuration | compare rollback 1", "show crypto isakmp sa",
		},
		"No reloading":     {"reload", "rel", "RELO in 5", "do reload", " reboot", "request system reboot", "req sys reb", "request vmhost power-off", "admin reboot", "show x\nreload", "show x ; reload", "show x && reload", "ｒｅｌｏａｄ", "re\u200bload", "show x\rreload"},
		"No erasing":       {"erase startup-config", "wr er", "write e", "del flash:x", "format flash:", "request system zeroize", "file delete x", "reset saved-configuration"},
		"No configuration": {"configure terminal", "conf t", "con", "edit", "system-view", "sys", "do conf t", "enter candidate"},
		"No shells":        {"bash", "ba ls", "start shell", "sta sh", "start-shell", "tclsh", "guestshell run x", "run bash", "python3", "ssh other"},
		"No listing":       {"show snmp community", "sh snmp comm", "display snmp-agent community", "show snmp host", "show snmp group", "sh cry isa key"},
		"Only commands": {
			"r", "copy run start", "clear ip bgp *", "terminal length 5", "event manager run x", "more flash:x", "do show x", "shows", "debug all",
			"show run > flash:x", "show run >> x", "show run | redirect tftp://x", "show run | tee x", "show run | append x", "show run | save x", "show run | s x",
			"show run | i a|save x", `show run | i "a | save x"`, "show run | i (a| save x)", "show x | bash", "show x | awk 1", "show x | trim 9", "show $(id)", "show `id`",
			"show x; ls", "show x &", "show x\x1a", "show\tx", "show x\x15ls", "show \x1b[A", "show x\x7f", "show x\\", `show "x`, "show x\nls", "show é",
			"show $HOME", "show a$b", "show a${b}", "show a$$", `show "a$b"`, `show a$"b"`, "show x | compare ftp://a/b", "show x | compare rollback 1 x", "show x | grep -r a /etc",
		},
	} {
		for _, command := range commands {
			for _, value := range []any{command, []string{"show clock", command}} {
				rule, err := guardrail.Judge(rules, rawjson.Marshal(map[string]any{"commands": value}))
				if err != nil || (rule == nil) != (want == "") || rule != nil && !strings.HasPrefix(rule.Name, want) {
					t.Errorf("%q met %v, %v; want %q", value, rule, err, want)
				}
			}
		}
	}
}

// Each X7x stands where a secret would.
func TestRedactions(t *testing.T) {
	redact := newRedactor()
	for _, line := range []string{
		"enable secret 9 X7x", "enable password level 15 7 X7x", "username ann privilege 15 secret sha512 X7x role admin", " password X7x",
		" neighbor 192.0.2.1 password 7 X7x", "+ neighbor 192.0.2.1 password X7x", "tacacs-server host 192.0.2.1 key 7 X7x", "radius-server key X7x", " key 7 X7x", " key X7x",
		" server-private 192.0.2.1 key 7 X7x", "  key-string 7 X7x", "crypto isakmp key 6 X7x address 192.0.2.1", " pre-shared-key local X7x",
		" pre-shared-key address 192.0.2.1 key X7x", " ip ospf message-digest-key 1 md5 7 X7x", " ip ospf authentication-key X7x", "ntp authentication-key 1 md5 X7x 7",
		" standby 1 authentication X7x", " standby 1 authentication md5 key-string 7 X7x", " ip nhrp authentication X7x", " isis password md5 X7x",
		"snmp-server user ann ops v3 auth sha X7x priv aes 128 X7x", "snmp-server user ann ops auth md5 X7x priv X7x localizedkey",
		"snmp-server community X7x RO 10", "snmp-server host 192.0.2.1 version 2c X7x", "snmp-server host 192.0.2.1 vrf m traps version 2c X7x udp-port 162",
		"snmp-agent community read cipher X7x", " local-user ann password irreversible-cipher X7x", "Community name: X7x",
		"set snmp community X7x authorization read-only", "set system ntp authentication-key 1 value X7x", "set security ike policy p pre-shared-key ascii-text X7x",
		"<encrypted-password>X7x</encrypted-password>", "<community>\n  <name>X7x</name>", `"authentication-key" : "X7x",`, "hash is X7x",
		" pac key 7 X7x", " security wpa psk set-key ascii 0 X7x", `    key 1 -- text X7x`,
		" path ftp://ann:X7x@192.0.2.1/$h", `archive-sites "scp://ann:X7x@backup.example:22/x";`,
	} {
		secret := "s3cret"
		if strings.HasPrefix(line, "hash") {
			secret = "$6$salt$s3cret"
		}
		text := "first\n" + line + "\nlast"
		if got, want := redact(strings.ReplaceAll(text, "X7x", secret)), strings.ReplaceAll(text, "X7x", "REDACTED"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for _, text := range []string{
		"username ann password 0 two s3cret words", `    encrypted-password "$6$a$s3cret"; ## SECRET-DATA`, `secret "two s3cret"`,
		"snmp {\n    community s3cret {\n", "    community s3cret;", " key 7 0822455D0A16s3cret",
		" ipv6 ospf authentication ipsec spi 256 sha1 s3cret", " area 0 encryption ipsec spi 256 esp aes-cbc 128 s3cret sha1 7 s3cret", `  key 1 -- text "two s3cret"`,
		"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4\ns3cret\n-----END RSA PRIVATE KEY-----",
	} {
		if got := redact(text); strings.Contains(got, "s3cret") {
			t.Errorf("got %q", got)
		}
	}
	for _, text := range []string{
		"service password-encryption\nkey chain main\n key 1\n set community 65000:1 additive\nip community-list standard a permit 1:1\n    community add blue;\nlast",
		"url https://192.0.2.1:8443/a@b and scp://ann@192.0.2.1:22", "R1: its host key has changed, so nothing was sent", "it refused the enable secret: check it", "check the user's rights and the enable secret. % No",
	} {
		if got := redact(text); got != text {
			t.Errorf("got %q, want %q", got, text)
		}
	}
}
