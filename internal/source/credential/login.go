package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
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

	// Open shows a person the address at which to sign in. It must not wait.
	Open func(address string)
	// Pasted may supply the address that a browser on another machine ended at.
	Pasted <-chan string
}

// Login signs in to a server, stores the result and says where. The refusal is
// the one that made it necessary, or nil.
func Login(ctx context.Context, address string, refusal *SignInError, o LoginOptions) (place string, err error) {
	s, client := storeFor(address, o.Entry), newClient()
	defer client.CloseIdleConnections()
	r, err := describe(ctx, client, s.key.Name, cmp.Or(refusal, &SignInError{}))
	if err != nil {
		return "", fmt.Errorf("cannot sign in to %s: %w", s.key.Name, err)
	}
	if refusal == nil && r.foundAt == "" {
		return "", fmt.Errorf("%s does not ask for sign-in", s.key.Name)
	}
	f := &flow{LoginOptions: o, client: client, resource: r, challenged: strings.Fields(cmp.Or(refusal, &SignInError{}).parameter("scope"))}
	// An earlier login's client and scopes are reused, but never with another issuer.
	switch earlier, _ := s.inUse().load(ctx); { // one that cannot be read is replaced
	case earlier.Issuer == r.Issuers[0]:
		f.inherit(earlier)
	case earlier.Preset && earlier.ClientID == f.ClientID && !f.hasDocument():
		return "", fmt.Errorf("the client %q belongs to the issuer %s, and the server now names %s: if that is right, run `toolfab logout %s` first",
			f.ClientID, earlier.Issuer, r.Issuers[0], s.key.Name)
	}
	g := grant{Issuer: r.Issuers[0], Preset: f.ClientID != "", RedirectURI: f.RedirectURI, ClientCredentials: f.ClientCredentials}
	if !f.NoResource {
		g.Resource = r.Name
	}
	if f.ClientCredentials {
		err = f.asClient(ctx, &g)
	} else {
		err = f.asPerson(ctx, &g)
	}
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
	// challenged are the scopes that the server asked for, and held those that
	// it had granted before.
	challenged, held []string
}

func (f *flow) inherit(earlier grant) {
	f.held = earlier.Scopes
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
	issuer, err := auth.GetAuthServerMetadata(ctx, g.Issuer, f.client)
	if err != nil {
		return err
	}
	if issuer == nil {
		return fmt.Errorf("the issuer %s publishes no OAuth metadata", g.Issuer)
	}
	g.ClientID, g.ClientSecret, g.TokenURL, g.Scopes = f.ClientID, f.ClientSecret, issuer.TokenEndpoint, f.scopes()
	if methods := issuer.TokenEndpointAuthMethodsSupported; len(methods) > 0 && !slices.Contains(methods, "client_secret_basic") {
		g.AuthStyle = oauth2.AuthStyleInParams
	}
	return g.fetch(ctx)
}

func (f *flow) asPerson(ctx context.Context, g *grant) error {
	back, err := listen(f.RedirectURI)
	if err != nil {
		return err
	}
	defer back.close()
	config := f.handlerConfig(back)
	config.NewTokenSource = func(_ context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
		g.ClientID, g.ClientSecret, g.Scopes = c.ClientID, c.ClientSecret, c.Scopes
		g.TokenURL, g.AuthStyle = c.Endpoint.TokenURL, c.Endpoint.AuthStyle
		if g.take(token); g.ClientSecret == "" {
			g.AuthStyle = oauth2.AuthStyleInParams
		}
		return oauth2.StaticTokenSource(token), nil
	}
	handler, err := auth.NewAuthorizationCodeHandler(config)
	if err != nil {
		return err
	}
	// The SDK starts from a refused request: give it one that says what was found.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, f.resource.Name, nil)
	if err != nil {
		return err
	}
	resp := &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody, Header: http.Header{}}
	if f.resource.foundAt != "" {
		resp.Header.Set("Www-Authenticate", fmt.Sprintf("Bearer resource_metadata=%q", f.resource.foundAt))
	}
	switch err := handler.Authorize(ctx, req, resp); {
	case err == nil || ctx.Err() != nil:
		return ctx.Err()
	case f.ClientID == "" && !back.used:
		return fmt.Errorf("%w\nIf %s does not let clients register themselves, register one there with the redirect URI %s,\n"+
			"and run toolfab login with `--client-id ID --redirect-uri %[3]s`. If you have a token, use `--token -`",
			tokenError(err), g.Issuer, cmp.Or(f.RedirectURI, exampleRedirect))
	default:
		return tokenError(err)
	}
}

func (f *flow) handlerConfig(back *callback) *auth.AuthorizationCodeHandlerConfig {
	config := &auth.AuthorizationCodeHandlerConfig{
		Client: f.client, RedirectURL: back.address,
		RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		ScopeFilter: func([]string) []string { return f.scopes() },
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return back.authorize(ctx, args.URL, f.LoginOptions)
		},
	}
	config.Client = &http.Client{Timeout: f.client.Timeout, Transport: tokenRequestFix{f.client.Transport, f.NoResource}}
	if f.ClientID == "" {
		// Each sign-in registers anew, since the callback's port differs.
		config.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Toolfab", RedirectURIs: []string{back.address}, TokenEndpointAuthMethod: "none",
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"},
			Scope: strings.Join(f.scopes(), " "),
		}}
		return config
	}
	// The address of a metadata document is sent as any other id is. The SDK reads
	// the server's metadata again, which could name another issuer by then.
	config.PreregisteredClient = &oauthex.ClientCredentials{ClientID: f.ClientID, Issuer: f.resource.Issuers[0]}
	if f.ClientSecret != "" {
		config.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: f.ClientSecret}
	}
	return config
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
