package oauth

import (
	"net/netip"
	"slices"
)

// IsInternal reports whether an address is not on the public internet.
func IsInternal(a netip.Addr) bool {
	a = a.Unmap().WithZone("")
	special := []string{
		"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4",
		"168.63.129.16/32",       // Azure's host agent
		"2001::/32", "2002::/16", // tunnels to IPv4
	}
	return !a.IsGlobalUnicast() || a.IsPrivate() || a.Is6() && !netip.MustParsePrefix("2000::/3").Contains(a) ||
		slices.ContainsFunc(special, func(p string) bool { return netip.MustParsePrefix(p).Contains(a) })
}
