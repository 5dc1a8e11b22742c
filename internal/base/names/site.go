package names

import (
	"errors"
	"net/url"
	"strings"
)

// CheckHosts refuses a list with an entry that no Host header could match.
func CheckHosts(hosts []string) error {
	for _, host := range hosts {
		if u, err := url.Parse("//" + host); err != nil || u.Hostname() == "" || u.Host != host || strings.Contains(host, "*") {
			return errors.New("each is a name with no scheme, path or wildcard, such as toolfab.tools.svc")
		}
	}
	return nil
}

// CheckOrigins refuses a list with an entry that no Origin header could match.
func CheckOrigins(origins []string) error {
	for _, origin := range origins {
		// A browser extension's origin has a scheme of its own.
		if u, err := url.Parse(origin); err != nil || u.Host == "" || strings.Contains(origin, "*") || !strings.EqualFold(u.Scheme+"://"+u.Host, strings.TrimSuffix(origin, "/")) {
			return errors.New("each is a scheme and a host with no path or wildcard, such as https://app.example")
		}
	}
	return nil
}
