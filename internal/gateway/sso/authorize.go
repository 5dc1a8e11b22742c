package sso

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/inventory"
)

// A request is what a client asks a person to agree to.
type request struct {
	Client    Client `json:"client"`
	Redirect  string `json:"redirect"`
	State     string `json:"state,omitempty"`
	Challenge string `json:"challenge"`
	Route     string `json:"route"`
}

// askConsent asks every time. The provider knows only the gateway, so it would
// let any client through on the strength of an earlier sign-in.
func (s *Server) askConsent(w http.ResponseWriter, r *http.Request, settings *inventory.SSO) {
	query := r.URL.Query()
	c, ok := s.findClient(w, r, settings, query.Get("client_id"))
	if !ok {
		return
	}
	req := request{Client: c.Client, Redirect: query.Get("redirect_uri"), State: query.Get("state"), Challenge: query.Get("code_challenge")}
	if req.Redirect == "" && len(c.Redirects) == 1 {
		req.Redirect = c.Redirects[0]
	}
	if !c.allows(req.Redirect) {
		browser.Problem(http.StatusBadRequest, "The program's redirect_uri is not one that it registered, so you have not been sent there.").Write(w)
		return
	}
	redirect, _ := url.Parse(req.Redirect) // allows has parsed it
	var failure *httpjson.Failure
	if req.Route, failure = checkRequest(query, s.Site.Root(r)); failure != nil {
		if isLoopback(redirect) { // anyone can register any other address, and have links to the gateway lead there
			s.sendBack(w, r, req, url.Values{"error": {failure.Code}, "error_description": {failure.Description}})
		} else {
			browser.Problem(http.StatusBadRequest, "The program's request is faulty (%s): %s.", failure.Code, failure.Description).Write(w)
		}
		return
	}
	if state, ok := s.consents.Begin(w, r, req); ok {
		consentPage(req, redirect, s.Site.Root(r), state).Write(w)
	}
}

// findClient returns a client, or answers with a page and reports false.
func (s *Server) findClient(w http.ResponseWriter, r *http.Request, settings *inventory.SSO, id string) (registration, bool) {
	if isDocumentID(id) && settings.ClientDocuments {
		c, err := s.documents.get(r.Context(), id)
		if err != nil {
			s.Auth.Warn(r.Context(), "refused a client's metadata document", slog.String("url", fmt.Sprintf("%.200s", id)), slog.Any("error", err))
			browser.Problem(http.StatusBadRequest, "The gateway cannot use the metadata document that the program's client_id names: %v.", err).Write(w)
		}
		return c, err == nil
	}
	c, err := s.Store.client(r.Context(), id)
	if errors.Is(err, store.ErrNotFound) {
		browser.Problem(http.StatusBadRequest, "The gateway does not know this program's client_id: its registration may have expired. "+
			"Clear the program's saved sign-in for this gateway, and connect again.").Write(w)
	} else if err != nil {
		s.Site.Unavailable(w, r, err)
	}
	return c, err == nil
}

// checkRequest returns the route that a request is for.
func checkRequest(query url.Values, root string) (route string, _ *httpjson.Failure) {
	const challengeLength = 43 // of a SHA-256 digest in base64
	if failure := checkSingle(query); failure != nil {
		return "", failure
	}
	if query.Get("response_type") != "code" {
		return "", badRequest("unsupported_response_type", "response_type must be code")
	}
	if query.Get("code_challenge_method") != "S256" || len(query.Get("code_challenge")) != challengeLength {
		return "", badRequest("invalid_request", "send a code_challenge, with the code_challenge_method S256")
	}
	if route = routeOf(cmp.Or(query.Get("resource"), root), root); route == "" {
		return "", badRequest("invalid_target", "resource must be %[1]s/mcp, %[1]s/mcp/NAME or %[1]s/api", root)
	}
	return route, nil
}

func checkSingle(params url.Values) *httpjson.Failure {
	for _, values := range params {
		if len(values) > 1 {
			return badRequest("invalid_request", "a parameter is given twice")
		}
	}
	return nil
}

// routeOf returns the path of a resource that clients may ask for, or else "".
// None covers the approvals, the console or the metrics.
func routeOf(resource, root string) string {
	u, err := url.Parse(resource)
	own, ownErr := url.Parse(root)
	if err != nil || ownErr != nil || len(resource) > maxURL || u.User != nil || u.Fragment != "" || originOf(u) != originOf(own) {
		return ""
	}
	route, below := strings.CutPrefix(strings.TrimSuffix(u.Path, "/"), own.Path)
	name, named := strings.CutPrefix(route, "/mcp/")
	switch {
	case !below:
	case route == "":
		return "/mcp"
	case route == "/mcp", route == "/api", named && strings.Trim(name, ".") != "" && name == url.PathEscape(name):
		return route
	}
	return ""
}

func originOf(u *url.URL) string {
	usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort)
}

func consentPage(req request, redirect *url.URL, root, state string) browser.Page {
	name := cmp.Or(req.Client.Name, "A program with no name")
	page := browser.Page{
		Title: "Let this program use tools as you?",
		Text:  "It will be able to call the tools that you may call. It will not be able to approve calls or open the console.",
		Facts: []browser.Field{{Name: "It calls itself", Value: name}},
		Form:  &browser.Form{Action: root + authorizePath, Hidden: []browser.Field{{Name: "state", Value: state}}, Agree: "Allow", Decline: "Cancel"},
	}
	if isDocumentID(req.Client.ID) {
		page.Facts = append(page.Facts, browser.Field{Name: "It is described at", Value: req.Client.ID})
	}
	page.Facts = append(page.Facts, browser.Field{Name: "It asks for", Value: root + req.Route}, browser.Field{Name: "Your sign-in goes to", Value: req.Redirect})
	page.Warning = "That is a program on your own computer, and any program can claim any name. Allow it only if you have just asked it to connect."
	if redirect.Scheme == "https" {
		page.Warning = "Whoever runs " + redirect.Hostname() + " will act as you. Allow it only if you trust that site, and have just asked it to connect."
	}
	return page
}

func (s *Server) takeConsent(w http.ResponseWriter, r *http.Request, settings *inventory.SSO) {
	switch req, ok := s.consents.Take(w, r, r.PostFormValue("state")); {
	case !ok:
	case r.PostFormValue("decline") != "":
		s.sendBack(w, r, req, url.Values{"error": {"access_denied"}, "error_description": {"the user did not allow it"}})
	default:
		s.beginSignIn(w, r, settings, signIn{Request: &req})
	}
}

// sendBack gives a client its answer, by way of the browser.
func (s *Server) sendBack(w http.ResponseWriter, r *http.Request, req request, answer url.Values) {
	answer.Set("iss", s.Site.Root(r))
	if req.State != "" {
		answer.Set("state", req.State)
	}
	separator := "?"
	if strings.Contains(req.Redirect, "?") {
		separator = "&"
	}
	browser.Redirect(w, req.Redirect+separator+answer.Encode())
}
