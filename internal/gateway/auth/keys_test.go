package auth

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/toolfab/toolfab/internal/inventory"
)

func TestSlowProviderHoldsUpOnlyOneRequest(t *testing.T) {
	asked, answer := make(chan struct{}, 8), make(chan struct{})
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked <- struct{}{}
		<-answer
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer provider.Close()
	public, private, _ := ed25519.GenerateKey(nil)
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: private}, nil)
	signed, signing := signer.Sign(fmt.Appendf(nil, `{"iss":%q,"aud":"gw","exp":9999999999,"sub":"alice"}`, provider.URL))
	token, err := signed.CompactSerialize()
	if err := errors.Join(signing, err); err != nil {
		t.Fatal(err)
	}
	v, stale := newVerifier(inventory.OIDC{Provider: inventory.Provider{Issuer: provider.URL, UserClaim: "sub"}, Audience: []string{"gw"}}), time.Now().Add(-2*keysFresh)
	v.keys.Store(&keySet{keys: []jose.JSONWebKey{{Key: public}}, fetched: stale, tried: stale})

	ctx, leave := context.WithCancel(t.Context())
	var first sync.WaitGroup
	first.Go(func() { _, _ = v.Verify(ctx, token, "") })
	<-asked
	patient, cancel := context.WithTimeout(t.Context(), fetchTimeout/2)
	defer cancel()
	if caller, err := v.Verify(patient, token, ""); caller.User != "alice" {
		t.Errorf("while the keys are fetched: %v", err)
	}
	leave()
	close(answer)
	first.Wait()
	if set := v.keys.Load(); set.tried.Equal(stale) || errors.Is(set.err, context.Canceled) {
		t.Error("the fetch of a caller who left did not count, so the next may follow at once")
	}
}
