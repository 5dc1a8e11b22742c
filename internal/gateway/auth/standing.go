package auth

import (
	"context"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// CanSignIn reports whether someone who signed in earlier still could, with the
// same groups. A provider cannot be asked, so its users are taken to, unless disabled.
func (a *Authenticator) CanSignIn(ctx context.Context, c service.Caller) (bool, error) {
	settings := a.settings.Load().Auth
	switch err := a.Gate.Admit(ctx, c.User, time.Time{}, ""); {
	case IsRefusal(err):
		return false, nil
	case err != nil:
		return false, err
	case !c.ByToken && (settings.OIDC != nil || settings.SSO != nil):
		return true, nil
	case !settings.Tokens && settings.SSO == nil:
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	tokens, err := a.tokens.List(ctx)
	groups := slices.Sorted(slices.Values(c.Groups))
	return slices.ContainsFunc(tokens, func(t TokenInfo) bool {
		accepted := t.Own == nil && settings.Tokens || t.Own != nil && settings.SSO != nil
		return accepted && t.User == c.User && !t.Expired() && slices.Equal(slices.Sorted(slices.Values(t.Groups)), groups)
	}), err
}
