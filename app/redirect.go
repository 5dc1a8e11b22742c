package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/base/secret"
)

// checkFurther applies a client's own check of redirects, or else bounds their number.
func checkFurther(check func(*http.Request, []*http.Request) error, next *http.Request, via []*http.Request) error {
	const mostRedirects = 10
	if check != nil {
		return check(next, via)
	} else if len(via) >= mostRedirects {
		return errors.New("it redirects in a loop")
	}
	return nil
}

// keepMethod wraps a client's check of redirects. After a 301 or 302, net/http
// turns any request into a GET, which would report a write as done that is not.
// The request is repeated as it was if that is safe, and else not at all.
func keepMethod(check func(*http.Request, []*http.Request) error) func(*http.Request, []*http.Request) error {
	return func(next *http.Request, via []*http.Request) error {
		first, last := via[0], via[len(via)-1]
		if next.Method != last.Method && next.Response.StatusCode != http.StatusSeeOther {
			if !moved(last, next) || !replayable(first) {
				return http.ErrUseLastResponse
			}
			next.Method = last.Method
		}
		if next.Method == first.Method && next.Method != http.MethodGet && next.Body == nil && first.GetBody != nil {
			if err := copyBody(next, first); err != nil {
				return err
			}
		}
		return checkFurther(check, next, via)
	}
}

// moved reports whether a redirect leads to the same thing at the same origin.
// A 302 often means "done, now look there", and a DELETE must not follow that
// from an item to its list.
func moved(from, to *http.Request) bool {
	slash := from.URL.Path != to.URL.Path && strings.TrimSuffix(from.URL.Path, "/") == strings.TrimSuffix(to.URL.Path, "/")
	return origin(from.URL) == origin(to.URL) && (to.Response.StatusCode == http.StatusMovedPermanently || reads(from) || slash)
}

func copyBody(to, from *http.Request) (err error) {
	for name, values := range from.Header {
		if strings.HasPrefix(name, "Content-") {
			to.Header[name] = slices.Clone(values)
		}
	}
	to.GetBody, to.ContentLength = from.GetBody, from.ContentLength
	to.Body, err = from.GetBody()
	return err
}

// unsignLocation takes the keys that signing put in a request's query out of its
// redirect. Servers often repeat the whole query there, also for another origin.
func unsignLocation(resp *http.Response, signed *http.Request) {
	plain := resp.Request.URL
	if resp.StatusCode/100 != 3 || signed.URL.RawQuery == plain.RawQuery {
		return
	}
	location, err := url.Parse(resp.Header.Get("Location"))
	if err != nil || location.RawQuery == "" {
		return
	}
	before, after := plain.Query(), signed.URL.Query()
	// The other pairs stay as they are written, since the address may have a signature of its own.
	location.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(location.RawQuery, "&"), func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		value, _ = url.QueryUnescape(value)
		return slices.Contains(after[name], value) && !slices.Contains(before[name], value)
	}), "&")
	resp.Header.Set("Location", location.String())
}

// forTokens makes a token request refuse a redirect to another origin, which
// would get the secrets in its body.
func forTokens(ctx context.Context) context.Context {
	var client http.Client
	if own, ok := ctx.Value(oauth2.HTTPClient).(*http.Client); ok {
		client = *own
	}
	check := client.CheckRedirect
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if !staysWith(via[0].URL, next.URL) {
			return fmt.Errorf("the token endpoint redirects to another origin, %s: if you trust it, give its address as the token URL", origin(next.URL))
		}
		return checkFurther(check, next, via)
	}
	return context.WithValue(ctx, oauth2.HTTPClient, &client)
}

// staysWith reports whether a redirect keeps to the origin, or only moves it to https.
func staysWith(from, to *url.URL) bool {
	return origin(from) == origin(to) || to.Scheme == "https" && from.Port() == "" && strings.EqualFold(from.Host, to.Host)
}

// checkAddress refuses a redirect that would take a credential to another origin
// in its address, as a sign-in page's does that names the address to return to.
func (t *transport) checkAddress(req *http.Request) error {
	first := req
	for first.Response != nil {
		first = first.Response.Request
	}
	if staysWith(first.URL, req.URL) {
		return nil
	}
	address := req.URL.RequestURI()
	unescaped, _ := url.PathUnescape(address)
	address += " " + unescaped
	if cmp.Or(secret.SentIn(req.Context()), t.api.newSent()).InData().Text(address) != address {
		return fmt.Errorf("it redirects to another origin, %s, with a credential in the address: if you trust it, make that the API's URL", origin(req.URL))
	}
	return nil
}
