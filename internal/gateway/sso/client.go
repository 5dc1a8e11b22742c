package sso

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
)

const (
	maxRedirects = 10
	maxURL       = 512
	maxName      = 80
)

// A Client is a program that people sign in with. Its name is its own claim.
type Client struct {
	// ID is that of its registration, or the URL of its metadata document.
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// SecretHash is empty for a public client.
	SecretHash string `json:"secret_hash,omitempty"`
}

type registration struct {
	Client
	Redirects []string `json:"redirect_uris"`
}

// clientMetadata is the part of RFC 7591 that the gateway reads and answers with.
type clientMetadata struct {
	ID         string   `json:"client_id"`
	Name       string   `json:"client_name,omitempty"`
	Redirects  []string `json:"redirect_uris"`
	AuthMethod string   `json:"token_endpoint_auth_method"`
}

// plainName drops what could hide or reorder the text around a name.
func plainName(name string) string {
	return fmt.Sprintf("%.*s", maxName, strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " "))
}

// parseRedirect accepts https, http on this machine, and the schemes that open a desktop program.
func parseRedirect(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case len(address) > maxURL:
		return nil, fmt.Errorf("a redirect URI can have at most %d characters", maxURL)
	case err != nil || u.User != nil || strings.ContainsFunc(address, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' || r == '\\' }):
		return nil, errors.New("a redirect URI must be an ASCII URL with no user name and no fragment")
	case u.Scheme == "https" && u.Hostname() != "", isLoopback(u):
	case strings.Contains(u.Scheme, "."), slices.Contains([]string{"cursor", "vscode", "vscode-insiders", "windsurf", "zed"}, u.Scheme):
	default:
		return nil, errors.New("a redirect URI must use https, http on localhost, or a program's own scheme such as com.example.app")
	}
	return u, nil
}

func isLoopback(u *url.URL) bool { return u.Scheme == "http" && inventory.IsLoopback(u.Hostname()) }

// allows compares letter by letter, except for the port on loopback, which a
// program cannot know when it registers.
func (c registration) allows(redirect string) bool {
	portless := func(address string) string {
		if u, err := url.Parse(address); err == nil && isLoopback(u) && u.Port() != "" {
			return strings.Replace(address, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
		}
		return address
	}
	_, err := parseRedirect(redirect)
	return err == nil && slices.ContainsFunc(c.Redirects, func(own string) bool { return portless(own) == portless(redirect) })
}

func (s *Server) serveRegistration(w http.ResponseWriter, r *http.Request, _ *inventory.SSO) {
	answer := struct {
		clientMetadata
		Secret        string   `json:"client_secret,omitempty"`
		SecretExpires int      `json:"client_secret_expires_at"`
		Issued        int64    `json:"client_id_issued_at"`
		Grants        []string `json:"grant_types"`
		Responses     []string `json:"response_types"`
	}{Issued: time.Now().Unix(), Grants: grantTypes(), Responses: []string{"code"}}
	m := &answer.clientMetadata
	if err := json.NewDecoder(r.Body).Decode(m); err != nil {
		badRequest("invalid_client_metadata", "the body must be a JSON object of client metadata, of at most %d bytes", maxBody).Write(w)
		return
	}
	m.ID, m.Name, m.AuthMethod = newID(), plainName(m.Name), cmp.Or(m.AuthMethod, "none")
	if failure := m.check(); failure != nil {
		failure.Write(w)
		return
	}
	c := registration{Client{ID: m.ID, Name: m.Name}, m.Redirects}
	if m.AuthMethod != "none" {
		answer.Secret = rand.Text()
		c.SecretHash = hashOf(answer.Secret)
	}
	if err := s.Store.register(r.Context(), c); err != nil {
		s.unavailable(r, err).Write(w)
		return
	}
	w.Header().Set("Content-Type", httpjson.Type)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusCreated)
	_, _ = w.Write(rawjson.Marshal(answer))
}

func (m *clientMetadata) check() *httpjson.Failure {
	if !slices.Contains(authMethods(), m.AuthMethod) {
		return badRequest("invalid_client_metadata", "token_endpoint_auth_method must be one of %s", strings.Join(authMethods(), ", "))
	}
	if len(m.Redirects) == 0 || len(m.Redirects) > maxRedirects {
		return badRequest("invalid_redirect_uri", "give from 1 to %d redirect_uris", maxRedirects)
	}
	for _, address := range m.Redirects {
		if _, err := parseRedirect(address); err != nil {
			return badRequest("invalid_redirect_uri", "%v", err)
		}
	}
	return nil
}
