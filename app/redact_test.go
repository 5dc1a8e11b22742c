package app_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/app"
)

func echo(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Link", r.RequestURI)
	_, password, _ := r.BasicAuth()
	_ = json.NewEncoder(w).Encode([]any{r.Header, r.URL.Query(), r.RequestURI, password}) // the client's test notices
}

func TestRedactResponses(t *testing.T) {
	base, key := serve(t, echo), app.Secret{Value: secret}
	own := app.IntegrationFunc(func(req *http.Request) error {
		value, err := key.Get(req.Context())
		req.Header.Set("X-Pair", "app:"+value)
		return err
	})
	for name, api := range map[string]app.API{
		"bearer":       {Integration: app.APIKey{Key: key}},
		"header":       {Integration: app.APIKey{Key: app.Secret{Value: secret + "\n"}, Header: "X-Id", Prefix: "id-"}},
		"query":        {Integration: app.APIKey{Key: key, Query: "appid"}},
		"basic":        {Integration: app.Basic{Username: "u", Password: key}},
		"basic's user": {Integration: app.Basic{Username: secret, Password: app.Secret{Value: "X"}}},
		"function":     {Integration: own},
		"fixed header": {Header: http.Header{"X-Api-Key": {secret}}},
		"fixed cookie": {Header: http.Header{"Cookie": {"a=b; session=" + secret}}},
		"base URL":     {BaseURL: "?key=s3cr3t%2F%2B%26v"},
	} {
		for _, redact := range []bool{false, true} {
			api := api
			api.BaseURL, api.RedactResponses = base+api.BaseURL, redact
			var resp app.Response
			err := api.Get(t.Context(), "/", &resp)
			got := fmt.Sprint(resp.Header, string(resp.Body))
			shown := strings.Contains(got, "s3cr3t") || strings.Contains(got, "dTpz") || strings.Contains(got, "czNj")
			if err != nil || shown == redact || !json.Valid(resp.Body) {
				t.Errorf("%s, redacting %t: got %s, %v", name, redact, got, err)
			}
		}
	}
}

func TestRedactResponsesSparesData(t *testing.T) {
	const data = `{"password":"latest","app":12345678,"since":"2022-11-28","project":"a-long-project-name","tenant":"acct_123456"}`
	base := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, data) })
	for _, integration := range []app.Integration{
		app.Basic{Username: "admin", Password: app.Secret{Value: "password"}},
		app.APIKey{Key: app.Secret{Value: "test"}},
		app.APIKey{Key: app.Secret{Value: "12345678"}},
		app.IntegrationFunc(func(req *http.Request) error {
			req.Header.Set("X-Tenant", "acct_123456")
			return nil
		}),
	} {
		api := app.API{BaseURL: base + "?project=a-long-project-name", Header: http.Header{"X-Version": {"2022-11-28"}}, Integration: integration, RedactResponses: true}
		var got string
		if err := api.Get(t.Context(), "/", &got); err != nil || got != data {
			t.Errorf("%T: got %s, %v", integration, got, err)
		}
	}
}

func TestASecretIsNotPrinted(t *testing.T) {
	api := app.API{Integration: app.APIKey{Key: app.Secret{Name: "KEY", Value: secret}}}
	encoded, err := json.Marshal(api.Integration)
	if got := fmt.Sprintf("%v %+v %#v %s", api, api, api, encoded); err != nil || strings.Contains(got, "s3cr3t") || strings.Count(got, "KEY") != 4 {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAStatusErrorHasTheHeadersLessTheCredential(t *testing.T) {
	api := app.API{Integration: app.APIKey{Key: app.Secret{Value: secret}}, BaseURL: serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Refused", r.Header.Get("Authorization")+" has expired")
		w.WriteHeader(http.StatusForbidden)
	})}
	err := api.Get(t.Context(), "/", nil)
	if status, ok := errors.AsType[*app.StatusError](err); !ok || status.Header.Get("X-Refused") != "[REDACTED] has expired" {
		t.Errorf("got %#v", err)
	}
}
