package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// security matches the inventory's credentials to the document's schemes.
type security struct {
	doc *document
	// named holds the credentials under auth.schemes, and general the service's
	// one credential as each scheme that it suits would send it.
	named, general map[string]signing
	// fallback signs the operations that ask for no scheme that is known here.
	fallback signing
}

// A signing is a credential, and the parameters that carry it.
type signing struct {
	integration app.Integration
	places      []field
	// doubtful marks a lone secret as basic, though it is no user:password.
	doubtful bool
}

func (s signing) owns(f field) bool {
	return slices.ContainsFunc(s.places, func(place field) bool { return place.in == f.in && strings.EqualFold(place.name, f.name) })
}

func newSecurity(doc *document) (*security, error) {
	s := &security{doc: doc, named: map[string]signing{}, general: map[string]signing{}}
	auth := doc.set.SignIn()
	var declared []string
	documented := credential.Documented{Server: s.absolute(cmp.Or(doc.set.Spec.BaseURL, doc.root.get("servers").get("0").get("url").text()))}
	for _, entry := range cmp.Or(doc.root.get("components").get("securitySchemes"), doc.root.get("securityDefinitions")).all() {
		declared = append(declared, entry.name)
		scheme, _ := doc.resolve(entry)
		s.note(&documented, scheme)
		if c, given := auth.Schemes[entry.name]; given {
			if c, _ = s.complete(c, entry.name, scheme); unfinished(c) != nil {
				return nil, fmt.Errorf("auth.schemes.%s: %w", entry.name, unfinished(c))
			}
			s.named[entry.name] = s.signing(entry.name, c)
		}
		if c, suits := s.complete(auth.Credential, entry.name, scheme); auth.Given() && suits && unfinished(c) == nil {
			s.addGeneral(entry.name, c, auth.Type == "")
		}
	}
	doc.set.Vault.Provider.Document(documented)
	for _, name := range slices.Sorted(maps.Keys(auth.Schemes)) {
		if !slices.Contains(declared, name) {
			return nil, fmt.Errorf("auth.schemes: the document has no security scheme %q, only %q%s", name, declared, names.Hint(name, declared))
		}
	}
	if auth.Given() && s.fallback.integration == nil {
		c := auth.Credential
		c.Type = cmp.Or(c.Type, inventory.Bearer)
		if unfinished(c) != nil {
			return nil, fmt.Errorf("auth: %w", unfinished(c))
		}
		s.fallback = s.signing("", c)
	}
	return s, nil
}

// addGeneral notes the service's one credential as a scheme sends it.
func (s *security) addGeneral(scheme string, c inventory.Credential, untyped bool) {
	sign := s.signing("", c)
	sign.doubtful = untyped && c.Type == inventory.Basic && !c.PerUser && !strings.Contains(c.Secret, ":")
	if s.general[scheme] = sign; s.fallback.integration == nil || s.fallback.doubtful && !sign.doubtful {
		s.fallback = sign
	}
}

// complete fills in what a credential leaves to a scheme, if it is of that kind.
func (s *security) complete(c inventory.Credential, name string, scheme *node) (_ inventory.Credential, suits bool) {
	var own inventory.Credential
	switch kind, parameter := scheme.get("type").text(), scheme.get("name").text(); {
	case kind == "apiKey" && parameter != "":
		own.Type = inventory.APIKey
		*cmp.Or(map[string]*string{inQuery: &own.Query, inCookie: &own.Cookie}[scheme.get("in").text()], &own.Header) = parameter
	case kind == "basic" || strings.EqualFold(scheme.get("scheme").text(), "basic"):
		own.Type = inventory.Basic
	case (kind == "oauth2" || kind == "openIdConnect") && c.Type == inventory.ClientCredentials:
		own.Type, own.TokenURL = c.Type, s.tokenURL(scheme)
	case kind == "oauth2" || kind == "openIdConnect" || strings.EqualFold(scheme.get("scheme").text(), "bearer"):
		if own.Type = inventory.Bearer; c.Type == inventory.OAuth {
			own.Type = c.Type
		}
	}
	if c.Type = cmp.Or(c.Type, own.Type); c.Type != own.Type {
		return c, false
	}
	if c.Header+c.Query+c.Cookie == "" && (c.Prefix == "" || own.Header != "") {
		c.Header, c.Query, c.Cookie = own.Header, own.Query, own.Cookie
		if c.Prefix == "" && meansBearer(name, scheme) && !strings.Contains(strings.TrimSpace(c.Secret), " ") {
			c.Prefix = credential.BearerPrefix
		}
	}
	c.TokenURL = cmp.Or(c.TokenURL, own.TokenURL)
	return c, own.Type != ""
}

// meansBearer recognises a bearer token that is declared as an API key. Swagger 2.0
// has no other way to declare one, and Kubernetes keeps to it.
func meansBearer(name string, scheme *node) bool {
	return scheme.get("type").text() == "apiKey" && scheme.get("in").text() == inHeader && strings.EqualFold(scheme.get("name").text(), "Authorization") &&
		(strings.Contains(strings.ToLower(name), "bearer") || strings.HasPrefix(strings.ToLower(scheme.get("description").text()), "bearer"))
}

func (s *security) tokenURL(scheme *node) string {
	return s.absolute(cmp.Or(scheme.get("flows").get("clientCredentials").get("tokenUrl"), scheme.get("tokenUrl")).text())
}

// note adds what a scheme says about connecting a user's account, unless an earlier one did.
func (s *security) note(d *credential.Documented, scheme *node) {
	flow := cmp.Or(scheme.get("flows").get("authorizationCode"), scheme)
	if auth, token := flow.get("authorizationUrl").text(), flow.get("tokenUrl").text(); d.AuthURL == "" && auth != "" && token != "" {
		d.AuthURL, d.TokenURL = s.absolute(auth), s.absolute(token)
	}
	d.MetadataURL = cmp.Or(d.MetadataURL, s.absolute(scheme.get("openIdConnectUrl").text()))
}

// absolute resolves an address against the API's own.
func (s *security) absolute(reference string) string {
	address, err := url.Parse(reference)
	if err != nil || address.String() == "" {
		return ""
	}
	if base, err := url.Parse(cmp.Or(s.doc.set.Spec.BaseURL, s.doc.root.get("servers").get("0").get("url").text())); err == nil {
		if s.doc.origin != nil {
			base = s.doc.origin.ResolveReference(base)
		}
		address = base.ResolveReference(address)
	}
	return address.String()
}

func unfinished(c inventory.Credential) error {
	switch {
	case c.Type == "":
		return errors.New("the document's scheme is of a kind that is not supported: give a type")
	case c.Type == inventory.APIKey && !c.Placed():
		return errors.New("the document does not say where the key goes: add header, query or cookie")
	case c.Type == inventory.ClientCredentials && !strings.HasPrefix(c.TokenURL, "http"):
		return errors.New("the document has no token URL for client credentials: add token_url")
	}
	return nil
}

func (s *security) signing(scheme string, c inventory.Credential) signing {
	places := []field{{name: c.Header, in: inHeader}, {name: c.Query, in: inQuery}, {name: c.Cookie, in: inCookie}}
	return signing{integration: s.doc.set.Vault.Integration(scheme, c), places: places}
}

// of returns the first of an operation's alternatives that the inventory can
// meet. An operation that says it needs no credential gets none.
func (s *security) of(op operation) signing {
	if own := op.get("security"); own.isArray() && len(own.all()) == 0 {
		return signing{}
	}
	var met []signing
	for _, alternative := range cmp.Or(op.get("security"), s.doc.root.get("security")).all() {
		if sign, ok := s.meet(alternative); ok && !sign.doubtful {
			return sign
		} else if ok {
			met = append(met, sign)
		}
	}
	return append(met, s.fallback)[0]
}

// meet signs with every scheme of one alternative, if it can.
func (s *security) meet(alternative *node) (sign signing, ok bool) {
	var integrations []app.Integration
	spare := s.general // the one credential stands for at most one scheme
	for _, scheme := range alternative.all() {
		found, ok := s.named[scheme.name]
		if !ok {
			found, spare = spare[scheme.name], nil
		}
		if found.integration == nil {
			return sign, false
		}
		integrations, sign.places, sign.doubtful = append(integrations, found.integration), append(sign.places, found.places...), sign.doubtful || found.doubtful
	}
	sign.integration = credential.All(integrations...)
	return sign, integrations != nil
}
