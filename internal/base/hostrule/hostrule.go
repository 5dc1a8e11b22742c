// Package hostrule decides which hosts, and which of their addresses, a list allows.
package hostrule

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// A Target is a host and a port. The host is an address, or a name in lower case.
type Target struct {
	Name string
	Addr netip.Addr
	Port uint16
}

// String gives host:port, in plain ASCII.
func (t Target) String() string {
	if t.Addr.IsValid() {
		return netip.AddrPortFrom(t.Addr, t.Port).String()
	}
	return t.Name + ":" + strconv.Itoa(int(t.Port))
}

// ParseTarget reads a host with or without a port. If it has none, Port is zero.
func ParseTarget(text string) (t Target, ok bool) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	} else if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return t, false
	} else {
		t.Port = uint16(n)
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		t.Addr = addr.Unmap()
		return t, addr.Zone() == ""
	}
	host = strings.TrimSuffix(host, ".")
	t.Name = strings.ToLower(host)
	return t, len(host) <= 253 && !slices.ContainsFunc(strings.Split(host, "."), badLabel)
}

func badLabel(label string) bool {
	return label == "" || strings.ContainsFunc(label, func(r rune) bool {
		return r != '-' && r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

type rule struct {
	Target
	below bool // it is about the names under Name
}

// A List allows what one of its entries does.
type List []rule

// Parse reads entries such as api.example, *.cdn.example:443 and 10.0.0.7:5432.
func Parse(entries []string) (List, error) {
	var list List
	for _, entry := range entries {
		rest, below := strings.CutPrefix(entry, "*.")
		t, ok := ParseTarget(rest)
		switch {
		case !ok || below && t.Addr.IsValid():
			return nil, fmt.Errorf("%.60q is not a host: write a name, *.name or an address, with or without :port", entry)
		case t.Port == 0 && (t.Addr.IsLoopback() || t.Addr.IsUnspecified()):
			return nil, fmt.Errorf("%q would open every port of this machine, the gateway's too: add :port", entry)
		}
		list = append(list, rule{t, below})
	}
	return list, nil
}

// Allows reports whether a target is listed.
func (l List) Allows(t Target) bool {
	return slices.ContainsFunc(l, func(r rule) bool {
		if r.Port != 0 && r.Port != t.Port {
			return false
		}
		if r.below {
			return strings.HasSuffix(t.Name, "."+r.Name)
		}
		return r.Name == t.Name && r.Addr == t.Addr
	})
}

// AllowsResolved reports whether a listed name may lead to an address: one that
// is itself listed, or a public one that is not among this machine's own.
func (l List) AllowsResolved(addr netip.Addr, port uint16, own []netip.Addr) bool {
	addr = addr.Unmap()
	return l.Allows(Target{Addr: addr, Port: port}) || isPublic(addr) && !slices.Contains(own, addr)
}

func isPublic(addr netip.Addr) bool {
	within := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) }
	if within("64:ff9b::/96") { // NAT64 leads to the IPv4 address at its end
		bytes := addr.As16()
		return isPublic(netip.AddrFrom4([4]byte(bytes[12:])))
	}
	reserved := []string{"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/32", "2002::/16"}
	return addr.IsGlobalUnicast() && !addr.IsPrivate() && (addr.Is4() || within("2000::/3")) && !slices.ContainsFunc(reserved, within)
}
