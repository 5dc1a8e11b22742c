package credential

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/base/oauth"
)

// LoginOptions say how to sign in. By default the client registers itself.
type LoginOptions struct {
	// Entry is the editor's entry that the login is for. If empty, it is for the URL.
	Entry string
	// ClientID names a registered client, or is the https address of a client
	// metadata document.
	ClientID, ClientSecret string
	// ClientCredentials signs in as the client itself, with no person.
	ClientCredentials bool
	// Scopes replace those that the server suggests.
	Scopes []string
	// RedirectURI is the loopback address that the client was registered with.
	// If it is empty, any free port serves.
	RedirectURI string
	// NoResource leaves out the resource parameter, which some issuers refuse.
	NoResource bool
	// Params are added to the authorization request, or to a client's own token request.
	Params map[string]string
	// Lenient accepts an issuer whose metadata names another or omits PKCE, and one
	// on loopback for a server that is not.
	Lenient bool
	// MetadataURL is that of the issuer to use, whichever the server names.
	MetadataURL string

	// Open shows a person the address at which to sign in. It must not wait.
	Open func(address string)
	// Pasted may supply the address that a browser on another machine ended at.
	Pasted <-chan string
}

// ParseParams reads parameters written as name=value. It refuses those that the flow sets.
func ParseParams(pairs []string) (map[string]string, error) {
	params := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, errors.New("write it as name=value, as in access_type=offline")
		}
		switch name {
		case "scope", "client_id", "client_secret", "redirect_uri":
			return nil, fmt.Errorf("%s has its own flag: use --%s", name, strings.ReplaceAll(name, "_", "-"))
		case "state", "response_type", "grant_type", "code_challenge", "code_challenge_method":
			return nil, fmt.Errorf("the sign-in sets %s itself: leave it out", name)
		}
		params[name] = value
	}
	return params, nil
}

// Login signs in to a server, stores the result and says where. The refusal is
// the one that made it necessary, or nil.
func Login(ctx context.Context, address string, refusal *SignInError, o LoginOptions) (place string, err error) {
	s, client := storeFor(address, o.Entry), newClient()
	defer client.CloseIdleConnections()
	r, err := locate(ctx, client, address, cmp.Or(refusal, lastRefusal(s.key.Name)))
	if err != nil {
		return "", fmt.Errorf("cannot sign in to %s: %w", s.key.Name, err)
	}
	if r.refusal == nil && r.foundAt == "" && o.MetadataURL == "" {
		return "", fmt.Errorf("%s does not ask for sign-in", s.key.Name)
	}
	f := &flow{LoginOptions: o, client: client, resource: r, challenged: strings.Fields(r.refusal.parameter("scope"))}
	earlier, _ := s.inUse().load(ctx) // one that cannot be read is replaced
	f.Lenient = f.Lenient || o.MetadataURL == "" && earlier.Lenient && earlier.Issuer == r.Issuers[0]
	issuer, err := f.findIssuer(ctx)
	if err != nil {
		return "", fmt.Errorf("cannot sign in to %s: %w", s.key.Name, err)
	}
	// An earlier login's client and scopes are reused, but never with another issuer.
	switch {
	case earlier.Issuer == issuer:
		f.inherit(earlier)
	case earlier.Preset && earlier.ClientID == f.ClientID && !f.hasDocument():
		return "", fmt.Errorf("the client %q belongs to the issuer %s, and the server now names %s: if that is right, run `toolfab logout %s` first",
			f.ClientID, earlier.Issuer, issuer, s.key.Name)
	}
	g, err := f.run(ctx, issuer)
	if err != nil {
		return "", fmt.Errorf("cannot sign in to %s: %w", s.key.Name, err)
	}
	return s.replace(ctx, g)
}

// A flow is one attempt to sign in.
type flow struct {
	LoginOptions
	client   *http.Client
	resource resource
	metadata serverMetadata
	// guessed means that the issuer has no metadata, and its endpoints are the usual ones.
	guessed bool
	// challenged are the scopes that the server asked for, and held those that
	// it had granted before.
	challenged, held []string
}

// findIssuer reads the issuer's metadata, and returns the name that a client is bound to.
func (f *flow) findIssuer(ctx context.Context) (issuer string, err error) {
	issuer = cmp.Or(f.MetadataURL, f.resource.Issuers[0])
	if err := checkAddresses(issuer); err != nil {
		return "", err
	}
	if f.MetadataURL != "" {
		if f.metadata, err = fetchMetadata(ctx, f.client, f.MetadataURL); err != nil {
			return "", fmt.Errorf("%w: check the entry's authServerMetadataUrl", err)
		}
		if originOf(f.metadata.Issuer) == originOf(f.MetadataURL) { // from elsewhere, it could claim another's client secret
			issuer = f.metadata.Issuer
		}
		return issuer, nil
	}
	// A public server may use a company's own issuer. The person sees where they sign in.
	if err := (reach{}).checkIssuer(ctx, f.resource, private, f.Lenient, "run toolfab login with --lenient"); err != nil {
		return "", err
	}
	f.metadata, err = findMetadata(ctx, f.client, issuer)
	if f.guessed = errors.Is(err, errNoMetadata); f.guessed { // as MCP had it in 2025-03-26
		base := strings.TrimSuffix(issuer, "/")
		f.metadata, err = serverMetadata{Issuer: issuer, AuthURL: base + "/authorize", TokenURL: base + "/token", RegistrationURL: base + "/register"}, nil
	}
	return issuer, err
}

func (f *flow) run(ctx context.Context, issuer string) (g grant, err error) {
	m := f.metadata
	if !f.Lenient && !f.guessed {
		named := issuer
		if f.MetadataURL != "" { // the user chose the document itself
			named = m.Issuer
		}
		if err := m.check(named, !f.ClientCredentials, "run toolfab login with --lenient"); err != nil {
			return g, err
		}
	}
	if err := checkAddresses(m.AuthURL, m.TokenURL, m.RegistrationURL); err != nil {
		return g, err
	}
	g = grant{
		Issuer: issuer, TokenURL: m.TokenURL, Scopes: f.scopes(), ClientID: f.ClientID, ClientSecret: f.ClientSecret,
		Preset: f.ClientID != "", RedirectURI: f.RedirectURI, ClientCredentials: f.ClientCredentials, Lenient: f.Lenient, Params: f.Params,
	}
	if resource, given := f.Params["resource"]; given && !f.NoResource {
		g.Resource = resource
	} else if !f.NoResource {
		g.Resource = f.resource.Name
	}
	if f.ClientCredentials {
		err = f.asClient(ctx, &g)
	} else {
		err = f.asPerson(ctx, &g)
	}
	return g, err
}

func (f *flow) inherit(earlier grant) {
	f.held, f.Lenient = earlier.Scopes, f.Lenient || earlier.Lenient
	if len(f.Params) == 0 {
		f.Params = earlier.Params
	}
	if f.ClientID == "" && earlier.Preset {
		f.ClientID, f.ClientSecret, f.ClientCredentials = earlier.ClientID, earlier.ClientSecret, earlier.ClientCredentials
		f.RedirectURI = cmp.Or(f.RedirectURI, earlier.RedirectURI)
		f.NoResource = f.NoResource || earlier.Resource == ""
	}
}

// hasDocument reports whether the client's id is the address of its metadata,
// which any issuer can read.
func (f *flow) hasDocument() bool {
	return strings.HasPrefix(f.ClientID, "https://") && f.ClientSecret == ""
}

func (f *flow) scopes() []string {
	switch {
	case len(f.Scopes) > 0 && len(f.held) == 0:
		return f.Scopes
	case len(f.Scopes)+len(f.challenged) > 0:
		return union(f.held, f.Scopes, f.challenged)
	}
	return union(f.held, f.resource.Scopes)
}

func (f *flow) asClient(ctx context.Context, g *grant) error {
	if f.ClientID == "" || f.ClientSecret == "" {
		return errors.New("client credentials need --client-id and --client-secret")
	}
	if f.guessed {
		return fmt.Errorf("the issuer %s publishes no OAuth metadata", g.Issuer)
	}
	if len(f.metadata.AuthMethods) > 0 && f.metadata.method(secretAsBasic) == "" {
		g.AuthStyle = oauth2.AuthStyleInParams
	}
	return g.fetch(ctx)
}

func (f *flow) asPerson(ctx context.Context, g *grant) error {
	m := f.metadata
	if m.AuthURL == "" {
		return fmt.Errorf("the issuer %s has no authorization endpoint: use --client-credentials or `--token -`", g.Issuer)
	}
	back, err := listen(f.RedirectURI)
	if err != nil {
		return err
	}
	defer back.close()
	g.Scopes, g.AuthStyle = m.lasting(g.Scopes), styleOf(m.method(secretInForm, secretAsBasic))
	if g.ClientID == "" { // each sign-in registers anew, since the callback's port differs
		made, err := m.register(ctx, f.client, back.address, "native", g.Scopes)
		if err != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("%w\nIf %s does not let clients register themselves, register one there with the redirect URI %s,\n"+
				"and run toolfab login with `--client-id ID --redirect-uri %[3]s`. If you have a token, use `--token -`",
				err, g.Issuer, cmp.Or(f.RedirectURI, exampleRedirect)))
		}
		g.ClientID, g.ClientSecret, g.AuthStyle, g.Scopes = made.id, made.secret, made.style, made.scopes
	}
	if g.ClientSecret == "" { // such a client names itself in the form (RFC 6749, 4.1.3)
		g.AuthStyle = oauth2.AuthStyleInParams
	}
	state, verifier := rand.Text(), oauth2.GenerateVerifier()
	config := oauth2.Config{ClientID: g.ClientID, RedirectURL: back.address, Scopes: g.Scopes, Endpoint: oauth2.Endpoint{AuthURL: m.AuthURL}}
	answer, err := back.authorize(ctx, oauth.ConsentURL(config, g.Resource, g.Params, state, verifier), state, f.LoginOptions)
	switch iss := answer.Get("iss"); {
	case err != nil:
		return err
	case (iss != "" || m.SendsIssuer) && iss != m.Issuer: // first, as another server's error must not be shown (RFC 9207)
		return fmt.Errorf("the answer's iss is missing or does not match the issuer %q, so another server may have sent it", m.Issuer)
	case answer.Has("error"):
		return fmt.Errorf("the authorization server answered %s", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
	}
	return g.redeem(ctx, url.Values{
		"grant_type": {"authorization_code"}, "code": {answer.Get("code")}, "code_verifier": {verifier}, "redirect_uri": {back.address},
	})
}

// union joins lists of scopes.
func union(lists ...[]string) []string {
	var all []string
	for _, scope := range slices.Concat(lists...) {
		if !slices.Contains(all, scope) {
			all = append(all, scope)
		}
	}
	return all
}
