package sso_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/gateway/sso"
)

// fetchingFrom serves the routes of single sign-on on a gateway's broker, with documents from a server.
func (g gateway) fetchingFrom(documents *httptest.Server) gateway {
	log, settings, mux := slog.New(slog.DiscardHandler), g.Inventory().Gateway, http.NewServeMux()
	site := browser.NewSite(settings.RootFor, store.SharedKey(g.Broker(), "browser.v1"), log)
	a := auth.New(settings, nil, log)
	a.Gate = auth.NewGate(auth.NewUsers(g.Broker()), log)
	g.t.Cleanup(a.Gate.Close)
	s := sso.New(sso.Config{Auth: a, Site: site, Store: sso.NewStore(g.Broker()), Log: log})
	s.FetchDocumentsFrom(documents)
	mux.HandleFunc(browser.CallbackPath, site.ServeCallback)
	for pattern, serve := range s.Routes() {
		mux.HandleFunc(pattern, serve)
	}
	front := httptest.NewServer(mux)
	g.t.Cleanup(front.Close)
	g.url = front.URL
	return g
}

func TestSignInByAMetadataDocument(t *testing.T) {
	const client = "https://example.com/client.json"
	w := newWorld(t, "")
	documents := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"client_id":%q,"client_name":"Editor","redirect_uris":["http://127.0.0.1/back"]}`, client)
	}))
	defer documents.Close()
	g := w.start()
	front := g.fetchingFrom(documents)
	want(t, newVisitor().send(front.authorizeURL(client), ""), "example.com")
	want(t, newVisitor().send(front.authorizeURL(client, "redirect_uri", back+"x"), ""), "not one that it registered")
	l := &login{client: client, refresh: front.redeem(client, front.agree(client), "&code_verifier="+verifier).field("refresh_token")}
	want(t, front.refresh(l), `"access_token"`)
	if !g.accepts(l.access, "/mcp") || g.accepts(l.access, "/approvals") {
		t.Error("the token should open /mcp, and not the approvals")
	}

	w.write("client_documents: false")
	must(0, g.Reload(t.Context()))
	want(t, newVisitor().send(g.fetchingFrom(documents).authorizeURL(client), ""), "400 ")
}

func TestOnlyAnUnusedRegistrationExpiresInAWeek(t *testing.T) {
	g := newWorld(t, "").start()
	id := g.register("").field("client_id")
	kv := must(g.Broker().JetStream().KeyValue(t.Context(), "toolfab_logins"))
	stored := string(must(kv.Get(t.Context(), "new."+id)).Value())
	for _, c := range []struct {
		kind string
		days int
		want string
	}{{"new.", 6, "Allow"}, {"new.", 8, "does not know this program"}, {"client.", 9, "Allow"}} {
		aged := fmt.Sprintf("%014x", time.Now().AddDate(0, 0, -c.days).UnixMicro()) + id[14:] // an id begins with its time
		must(kv.PutString(t.Context(), c.kind+aged, strings.ReplaceAll(stored, id, aged)))
		want(t, newVisitor().send(g.authorizeURL(aged), ""), c.want)
	}
}
