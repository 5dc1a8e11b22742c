package mcp

import (
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"sync"
	"sync/atomic"
)

// cookies are those of one connection, such as a load balancer's choice of node.
type cookies struct {
	jar atomic.Pointer[cookiejar.Jar] // nil until the first

	mu   sync.Mutex
	seen map[[3]string]bool // bounds the jar
}

const maxCookies, longestCookie = 64, 8 << 10

// keep stores the cookies of a response, if that is allowed.
func (c *cookies) keep(from *url.URL, resp *http.Response, allowed bool) {
	if !allowed || resp.Header["Set-Cookie"] == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil {
		jar, _ := cookiejar.New(nil) // it cannot fail
		c.jar.Store(jar)
		c.seen = map[[3]string]bool{}
	}
	for _, cookie := range resp.Cookies() {
		if key := [3]string{cookie.Name, cookie.Domain, cookie.Path}; len(cookie.Raw) <= longestCookie && (c.seen[key] || len(c.seen) < maxCookies) {
			c.seen[key] = true
			c.jar.Load().SetCookies(from, []*http.Cookie{cookie})
		}
	}
}

// addTo gives a request its cookies. One that was configured wins.
func (c *cookies) addTo(req *http.Request) {
	jar := c.jar.Load()
	if jar == nil {
		return
	}
	req.Header = req.Header.Clone()
	for _, cookie := range jar.Cookies(req.URL) {
		if _, err := req.Cookie(cookie.Name); err != nil {
			req.AddCookie(cookie)
		}
	}
}
