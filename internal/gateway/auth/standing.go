package auth

import (
	"context"
	"slices"

	"github.com/toolfab/toolfab/internal/service"
)

// CanSignIn reports whether someone who signed in earlier still could, with the
// same groups. A provider cannot be asked, so its users are taken to.
func (a *Authenticator) CanSignIn(ctx context.Context, c service.Caller) (bool, error) {
	switch settings := a.settings.Load().Auth; {
	case !c.ByToken && settings.OIDC != nil:
		return true, nil
	case !settings.Tokens:
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	tokens, err := a.tokens.List(ctx)
	groups := slices.Sorted(slices.Values(c.Groups))
	return slices.ContainsFunc(tokens, func(t TokenInfo) bool {
		return t.User == c.User && !t.Expired() && slices.Equal(slices.Sorted(slices.Values(t.Groups)), groups)
	}), err
}
