package auth

import (
	"crypto/subtle"
	"net/http"

	"github.com/toolfab/toolfab/internal/base/httpjson"
)

// MetricsPath is the one route that auth.metrics_token opens.
const MetricsPath = "/metrics"

// IsScrape reports whether a request is for the metrics, and has their token.
func (a *Authenticator) IsScrape(r *http.Request) bool {
	token := a.settings.Load().Auth.MetricsToken
	return r.URL.Path == MetricsPath && token != "" && subtle.ConstantTimeCompare([]byte(bearerOf(r)), []byte(token)) == 1
}

// GuardMetrics keeps the metrics, which name hidden services too, for scrapers
// and admins. Loopback earns nothing, as a proxy's requests come from there.
func (a *Authenticator) GuardMetrics(metrics http.Handler) http.Handler {
	const advice = "the metrics need the header Authorization: Bearer TOKEN, with gateway.auth.metrics_token or an admin's token"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch settings := a.settings.Load().Auth; {
		case a.IsScrape(r), !settings.Enabled() && settings.MetricsToken == "":
			metrics.ServeHTTP(w, r)
		case !settings.Enabled() || bearerOf(r) == "":
			w.Header().Set("WWW-Authenticate", realm)
			httpjson.Fail(http.StatusUnauthorized, "unauthorized", advice).Write(w)
		default:
			if caller, err := a.authenticate(r); err != nil {
				a.refuse(w, r, err)
			} else if a.IsAdmin(caller) {
				metrics.ServeHTTP(w, r)
			} else {
				httpjson.Fail(http.StatusForbidden, "forbidden", advice).Write(w)
			}
		}
	})
}
