package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// A Secret says where a credential is. It is looked up at each use, so a new
// value takes effect at once.
type Secret struct {
	// Name is its name in the store, such as MYWEBAPP_API_KEY.
	Name string
	// Store is the environment if nil. A gateway then keeps a PerUser secret that
	// the app declares (see [API.UserSecrets]), and the environment comes second.
	Store Store
	// PerUser looks up the secret of the caller that [tool.CallerFrom] reports.
	// A caller who has none, or did not sign in, never gets a shared one.
	PerUser bool
	// Help tells someone who lacks the secret where to get one.
	Help string
	// Value is the secret itself, for a program that has it at hand. If it is
	// set and PerUser is not, no store is asked. It is never printed or encoded.
	Value string `json:"-"`
}

// A MissingCredentialError says which secret is absent, and how to supply it.
type MissingCredentialError struct {
	Key    StoreKey
	Advice string
}

// Error names the secret and gives the advice.
func (e *MissingCredentialError) Error() string {
	if e.Key.User != "" {
		return fmt.Sprintf("the credential %s is missing for user %q: %s", e.Key.Name, e.Key.User, e.Advice)
	}
	return fmt.Sprintf("the credential %s is missing: %s", e.Key.Name, e.Advice)
}

// Get returns the secret, or a [*MissingCredentialError].
func (s Secret) Get(ctx context.Context) (string, error) {
	value, err := s.lookup(ctx)
	if err == nil {
		secret.SentIn(ctx).Add(true, strings.TrimSpace(value))
	}
	return value, err
}

func (s Secret) lookup(ctx context.Context) (string, error) {
	if s.Value != "" && !s.PerUser {
		return s.Value, nil
	}
	key, err := s.key(ctx)
	if err != nil {
		return "", err
	}
	loan := service.LoanIn(ctx)
	if loan == nil || !s.PerUser || s.Store != nil || loan.User != key.User {
		loan = new(service.Loan)
	}
	if value := loan.Secret(s.Name); value != "" {
		return value, nil
	}
	value, err := s.store().Get(ctx, key)
	if errors.Is(err, ErrNoSecret) || (err == nil && value == "") {
		advice := "put it in the app's store"
		if store, ok := s.store().(adviser); ok {
			advice = store.advise(key)
		}
		if loan.Link != "" {
			advice = "set it at " + loan.Link
		}
		return "", s.missing(key, advice)
	}
	return value, err
}

// Set stores the secret: for the context's caller, if it is PerUser.
func (s Secret) Set(ctx context.Context, value string) error {
	key, err := s.key(ctx)
	if err != nil {
		return err
	}
	return s.store().Set(ctx, key, value)
}

// String returns the name, so that printing a Secret does not show its Value.
func (s Secret) String() string { return s.Name }

// GoString does the same for the verb %#v.
func (s Secret) GoString() string { return fmt.Sprintf("app.Secret{Name:%q}", s.Name) }

func (s Secret) store() Store {
	if s.Store == nil {
		return EnvStore{}
	}
	return s.Store
}

func (s Secret) key(ctx context.Context) (StoreKey, error) {
	key := StoreKey{Name: s.Name}
	if s.Name == "" {
		return key, errors.New("a credential is not configured: give its Secret a Name")
	}
	if s.PerUser {
		key.User = tool.CallerFrom(ctx).User
		if key.User == "" {
			return key, s.missing(key, "each user has their own, so the caller must sign in")
		}
	}
	return key, nil
}

func (s Secret) missing(key StoreKey, advice string) error {
	if s.Help != "" {
		advice += ". " + s.Help
	}
	return &MissingCredentialError{key, advice}
}
