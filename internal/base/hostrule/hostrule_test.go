package hostrule

import (
	"net/netip"
	"testing"
)

func TestNames(t *testing.T) {
	list, err := Parse([]string{"API.example", "*.cdn.example:443", "10.0.0.7", "[::1]:81"})
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]bool{
		"api.example:22": true, "Api.Example.:443": true, "a.b.cdn.example:443": true, "[::ffff:10.0.0.7]:1": true, "[::1]:81": true,
		"cdn.example:443": false, "a.cdn.example:80": false, "evilcdn.example:443": false, "api.example.evil:443": false,
		"x.api.example:443": false, ".cdn.example:443": false, "[::1]:82": false, "[::1%lo]:81": false, "10.0.0.8:1": false,
	} {
		if target, ok := ParseTarget(text); (ok && list.Allows(target)) != want {
			t.Errorf("%s: want allowed = %v", text, want)
		}
	}
	for _, entry := range []string{"", "*", "a.*.example", "https://a.example", "a.example:0", "a.example:65536", "*.10.0.0.1", "127.0.0.1", "::", "10.0.0.0/8"} {
		if _, err := Parse([]string{entry}); err == nil {
			t.Errorf("%q was taken", entry)
		}
	}
}

func TestResolvedAddresses(t *testing.T) {
	list, _ := Parse([]string{"10.0.0.7:443", "10.0.0.8:80"})
	own := []netip.Addr{netip.MustParseAddr("203.0.113.9")}
	for want, addrs := range map[bool][]string{
		true: {"203.0.113.1", "2001:db8::1", "64:ff9b::203.0.113.1", "10.0.0.7", "::ffff:10.0.0.7"},
		false: {"127.0.0.1", "::1", "::ffff:127.0.0.1", "::127.0.0.1", "0.0.0.0", "0.1.2.3", "::", "10.0.0.8", "172.16.0.1", "192.168.1.1", "169.254.1.1",
			"fe80::1", "fd00::1", "100.64.0.1", "224.0.0.1", "255.255.255.255", "64:ff9b::10.0.0.1", "2002:a00:1::", "203.0.113.9"},
	} {
		for _, addr := range addrs {
			if list.AllowsResolved(netip.MustParseAddr(addr), 443, own) != want {
				t.Errorf("%s: want allowed = %v", addr, want)
			}
		}
	}
}
