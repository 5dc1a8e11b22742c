package service

import "context"

// An Account says what a service needs of each of its users. It holds no secret.
type Account struct {
	// OAuth means that the user connects an account, whose token is the secret "".
	OAuth bool `json:"oauth,omitempty"`
	// Audience identifies the server and the client that such a token is for.
	Audience string `json:"audience,omitempty"`
	// Secrets name those that the user sets: "" for the service's own, and
	// otherwise an OpenAPI scheme or an app's secret.
	Secrets []string `json:"secrets,omitempty"`
	// Required means that no call can run without the secret "".
	Required bool `json:"required,omitempty"`
}

// A Loan is one user's credentials for one service, lent for one request. It is
// never stored, and never changes.
type Loan struct {
	User string `json:"user"`
	// Secrets has the names of [Account.Secrets].
	Secrets map[string]string `json:"secrets,omitempty"`
	// Grant identifies an OAuth connection, whose token changes.
	Grant string `json:"grant,omitempty"`
	// Link is the page where the user supplies what is missing, if there is one.
	Link string `json:"link,omitempty"`
}

// Secret returns a secret, or "". The loan may be nil.
func (l *Loan) Secret(name string) string {
	if l == nil {
		return ""
	}
	return l.Secrets[name]
}

type loanKey struct{}

// In returns a context in which whatever signs a request finds the loan.
func (l *Loan) In(ctx context.Context) context.Context { return context.WithValue(ctx, loanKey{}, l) }

// LoanIn returns the loan of [Loan.In], or nil.
func LoanIn(ctx context.Context) *Loan {
	l, _ := ctx.Value(loanKey{}).(*Loan)
	return l
}

// CodeTokenRefused means that the server behind a service refused the lent OAuth
// token, and that the request did not run. No client sees it.
const CodeTokenRefused = -31010

// TokenRefused reports whether an error has [CodeTokenRefused].
func TokenRefused(err error) bool { return err != nil && AsError(err).Code == CodeTokenRefused }

// The methods that a gateway sends to a service that has an [Account]. No door takes them.
const (
	// ListAs has a service that is [Catalog.Unlisted] list with the request's loan.
	ListAs Method = "toolfab/list_as"
	// ForgetUser ends the caller's connection or process.
	ForgetUser Method = "toolfab/forget_user"
	// DescribeOAuth takes an [OAuthClient] that has only a RedirectURI, and answers
	// with a whole one. With none, it answers only with the inventory's id and secret.
	DescribeOAuth Method = "toolfab/describe_oauth"
	// MoveSecrets answers with the [FiledSecret]s of the worker's credentials.json,
	// after it has removed those in the arguments.
	MoveSecrets Method = "toolfab/move_secrets"
)

// An OAuthClient is all that a gateway needs to get a user's tokens for a service.
type OAuthClient struct {
	RedirectURI string `json:"redirect_uri,omitempty"`
	ID          string `json:"id,omitempty"`
	Secret      string `json:"secret,omitempty"`
	// Basic sends the secret by HTTP basic, and not in the form.
	Basic bool `json:"basic,omitempty"`

	// Issuer is what a callback's iss must be, and SendsIssuer means that it must have one.
	Issuer        string `json:"issuer,omitempty"`
	SendsIssuer   bool   `json:"sends_issuer,omitempty"`
	AuthURL       string `json:"auth_url,omitempty"`
	TokenURL      string `json:"token_url,omitempty"`
	RevocationURL string `json:"revocation_url,omitempty"`

	Resource string            `json:"resource,omitempty"`
	Scopes   []string          `json:"scopes,omitempty"`
	Params   map[string]string `json:"params,omitempty"`
}

// A FiledSecret is one entry of a credentials.json.
type FiledSecret struct {
	Service string `json:"service"`
	User    string `json:"user"`
	Scheme  string `json:"scheme,omitempty"`
	Value   string `json:"value,omitempty"`
}
