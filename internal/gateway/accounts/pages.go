package accounts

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
	"time"

	"golang.org/x/oauth2"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/browser"
	"github.com/toolfab/toolfab/internal/service"
)

const connectPath = "/connect/"

// ConnectPattern is the page where a user connects an account or sets a secret.
const ConnectPattern = connectPath + "{service}"

// A PagesConfig is what [Pages] needs of the rest of the gateway.
type PagesConfig struct {
	Site *browser.Site
	// Visitor names the user of a browser, or answers the request and reports false.
	Visitor func(http.ResponseWriter, *http.Request) (service.Caller, bool)
	// Admit fails for a user who is disabled.
	Admit func(ctx context.Context, user string) error
	// Sees reports whether a caller may know of a service.
	Sees func(caller service.Caller, svc string) bool
}

// Pages is where users look after their own credentials.
type Pages struct {
	PagesConfig
	accounts *Accounts
	forms    *browser.Flow[form]
	visits   *browser.Flow[visit]
}

// A form waits for a user to agree, or to give a secret.
type form struct {
	owner
	Scheme string `json:"scheme,omitempty"`
}

// A visit waits for a user to come back from an OAuth server.
type visit struct {
	owner
	Audience string              `json:"audience"`
	Verifier string              `json:"verifier"`
	Client   service.OAuthClient `json:"client"`
}

// NewPages adds its flows to the site.
func NewPages(a *Accounts, config PagesConfig) *Pages {
	p := &Pages{PagesConfig: config, accounts: a}
	p.forms = browser.NewFlow[form](config.Site, "credential", nil)
	p.visits = browser.NewFlow(config.Site, "connect", p.finish)
	return p
}

// enter returns what a service needs of a browser's user, or else answers the request.
func (p *Pages) enter(w http.ResponseWriter, r *http.Request, svc string) (owner, *service.Account) {
	caller, ok := p.Visitor(w, r)
	switch account := p.accounts.accountOf(svc); {
	case !ok:
	case caller.User == "":
		browser.Problem(http.StatusForbidden, "An account belongs to a user, and this gateway has no sign-in. Its operator can turn that on under gateway.auth.").Write(w)
	case account == nil || !p.Sees(caller, svc):
		browser.Problem(http.StatusNotFound, "No running service named %.100q takes an account of yours.", svc).Write(w)
	case !p.accounts.CanLend():
		browser.Problem(http.StatusServiceUnavailable, "Tell the operator that %v.", ErrNoKey).Write(w)
	default:
		return owner{caller.User, svc}, account
	}
	return owner{}, nil
}

// resume is enter for a flow under way, which only the user who began it may go on with.
func (p *Pages) resume(w http.ResponseWriter, r *http.Request, began owner) *service.Account {
	o, account := p.enter(w, r, began.Service)
	if account != nil && o != began {
		browser.Problem(http.StatusForbidden, "Another user began this, so nothing was stored. Start again as yourself.").Write(w)
		return nil
	}
	return account
}

// schemes lists what a user can supply. With OAuth, "" is the account.
func schemes(account *service.Account) []string {
	if account.OAuth {
		return append([]string{""}, account.Secrets...)
	}
	return account.Secrets
}

// has reports whether a record has a credential that is still in force.
func (r *record) has(account *service.Account, scheme string) bool {
	if c := r.Connection; account.OAuth && scheme == "" {
		return c != nil && !c.Ended && c.Audience == account.Audience
	}
	_, stored := r.Secrets[scheme]
	return stored
}

// ServeForm asks for the credential that the query names, or else for the first that is missing.
func (p *Pages) ServeForm(w http.ResponseWriter, r *http.Request) {
	o, account := p.enter(w, r, r.PathValue("service"))
	if account == nil {
		return
	}
	stored, err := p.accounts.Store.read(r.Context(), o)
	if err != nil {
		p.Site.Unavailable(w, r, err)
		return
	}
	all := schemes(account)
	i := max(0, slices.IndexFunc(all, func(scheme string) bool { return !stored.has(account, scheme) }))
	if r.URL.Query().Has("scheme") {
		i = slices.Index(all, r.URL.Query().Get("scheme"))
	}
	if i < 0 || i >= len(all) {
		browser.Problem(http.StatusNotFound, "%s has no such secret.", o.Service).Write(w)
		return
	}
	state, ok := p.forms.Begin(w, r, form{o, all[i]})
	if !ok {
		return
	}
	page := browser.Page{
		Title: "Connect your account at " + o.Service,
		Text:  "You sign in there next. Your calls to its tools, and those of your agents, then act as that account.",
		Facts: []browser.Field{{Name: "Signed in here as", Value: o.User}},
		Form:  &browser.Form{Action: p.Site.Root(r) + connectPath + o.Service, Hidden: []browser.Field{{Name: "state", Value: state}}, Agree: "Connect"},
	}
	if !account.OAuth || all[i] != "" {
		page.Title, page.Text = "Set your secret for "+o.Service, "It is stored encrypted, and goes only with your own calls to this service."
		page.Form.Secret, page.Form.Agree = cmp.Or(all[i], "Secret"), "Save"
	}
	if stored.has(account, all[i]) {
		page.Warning = "You have one already, which this replaces."
	}
	page.Write(w)
}

// ServeSubmit stores a secret, or sends the user to the OAuth server.
func (p *Pages) ServeSubmit(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 4*maxSecret)
	f, ok := p.forms.Take(w, r, r.PostFormValue("state"))
	if !ok {
		return
	}
	switch account := p.resume(w, r, f.owner); {
	case account == nil:
	case account.OAuth && f.Scheme == "":
		p.begin(w, r, f.owner, account)
	default:
		p.accounts.moveSecrets(r.Context(), f.Service) // or an older one in a file would win
		secret := service.FiledSecret{Service: f.Service, User: f.User, Scheme: f.Scheme, Value: strings.TrimSpace(r.PostFormValue("secret"))}
		p.conclude(w, r, f.owner, p.accounts.Store.Set(r.Context(), secret))
	}
}

func (p *Pages) begin(w http.ResponseWriter, r *http.Request, o owner, account *service.Account) {
	ctx, cancel := context.WithTimeout(r.Context(), requestTime)
	defer cancel()
	client, err := p.accounts.describe(ctx, o.Service, p.Site.CallbackURL(r))
	if err == nil {
		err = checkEndpoints(client)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("its OAuth server did not answer within %v", requestTime)
	}
	if err != nil {
		p.fail(w, o, http.StatusBadGateway, err)
		return
	}
	v := visit{o, account.Audience, oauth2.GenerateVerifier(), client}
	v.Client.AuthURL, v.Client.Params = "", nil        // a cookie is small
	if len(strings.Join(v.Client.Scopes, " ")) > 500 { // a refresh then names only those that came with the token
		v.Client.Scopes = nil
	}
	if state, ok := p.visits.Begin(w, r, v); ok {
		browser.Redirect(w, consentURL(client, state, v.Verifier))
	}
}

// finish takes a browser that has come back from the OAuth server.
func (p *Pages) finish(w http.ResponseWriter, r *http.Request, v visit) {
	if p.resume(w, r, v.owner) == nil {
		return
	}
	query, g := r.URL.Query(), &grant{Client: v.Client}
	var err error
	switch issuer := v.Client.Issuer; {
	case issuer != "" && (query.Has("iss") || v.Client.SendsIssuer) && query.Get("iss") != issuer:
		err = errors.New("the answer came from another OAuth server than the one that was asked")
	case query.Has("error"):
		err = fmt.Errorf("the OAuth server answered %.200q", strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
	default:
		err = g.fetch(r.Context(), url.Values{
			"grant_type": {"authorization_code"}, "code": {query.Get("code")}, "code_verifier": {v.Verifier}, "redirect_uri": {v.Client.RedirectURI},
		})
	}
	if err != nil {
		p.fail(w, v.owner, http.StatusBadGateway, err)
		return
	}
	ring, err := p.accounts.Store.keys(true)
	if err == nil {
		c := &connection{ID: rand.Text(), Audience: v.Audience, Made: time.Now().UTC(), Grant: ring.seal(slot{v.owner, grantSlot}, rawjson.Marshal(g))}
		_, err = p.accounts.Store.change(r.Context(), v.owner, func(stored *record) bool {
			stored.Connection = c
			return true
		})
	}
	p.conclude(w, r, v.owner, err)
}

func (p *Pages) fail(w http.ResponseWriter, o owner, status int, err error) {
	p.accounts.Log.Warn("a user could not connect", "service", o.Service, "user", o.User, "error", err)
	browser.Problem(status, "Nothing was stored for %s: %v.", o.Service, err).Write(w)
}

// conclude says how storing went. It leaves nothing to a user who was disabled meanwhile.
func (p *Pages) conclude(w http.ResponseWriter, r *http.Request, o owner, err error) {
	if _, invalid := errors.AsType[invalidSecret](err); invalid {
		p.fail(w, o, http.StatusBadRequest, err)
		return
	} else if err != nil {
		p.Site.Unavailable(w, r, err)
		return
	}
	ctx := context.WithoutCancel(r.Context())
	if err := p.Admit(ctx, o.User); err != nil {
		_, failure := p.accounts.Store.change(ctx, o, func(stored *record) bool {
			stored.Secrets, stored.Connection = nil, nil
			return true
		})
		p.fail(w, o, http.StatusForbidden, errors.Join(err, failure))
		return
	}
	p.accounts.Log.Info("a user connected", "service", o.Service, "user", o.User)
	browser.Page{Title: "Connected to " + o.Service, Text: "You can close this page. Your calls to its tools now use your own account."}.Write(w)
}
