package credential

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A resource is what an MCP server publishes about signing in to it (RFC 9728).
type resource struct {
	Name    string   `json:"resource"`
	Issuers []string `json:"authorization_servers"`
	Scopes  []string `json:"scopes_supported"`
	// foundAt is empty for a server from before such metadata.
	foundAt string
	// refusal is how the server asks for sign-in, if it is known to.
	refusal *SignInError
}

// locate describes the MCP server at an address. With neither a refusal nor
// metadata to go by, it sees whether calling a tool needs a sign-in.
func locate(ctx context.Context, client *http.Client, address string, refusal *SignInError) (resource, error) {
	r, err := describe(ctx, client, canonical(address), refusal)
	if err == nil && refusal == nil && r.foundAt == "" {
		if refusal = challenge(ctx, client, address, idleCall); refusal != nil {
			r, err = describe(ctx, client, canonical(address), refusal)
		}
	}
	r.refusal = refusal
	return r, err
}

// describe finds a server's metadata. The SDK would pass over a document whose
// resource differs from the address by a slash, a query or a parent path, and go
// on as if there were none; here the first are accepted and any other is an error.
func describe(ctx context.Context, client *http.Client, server string, refusal *SignInError) (resource, error) {
	u, err := url.Parse(server)
	if err != nil {
		return resource{}, err
	}
	origin := u.Scheme + "://" + u.Host
	wellKnown := origin + "/.well-known/oauth-protected-resource"
	client = reach{}.guarded(client)
	for _, address := range []string{refusal.parameter("resource_metadata"), wellKnown + u.EscapedPath(), wellKnown} {
		r := resource{foundAt: address}
		if !(reach{}).mayFetch(ctx, origin, address) || !getJSON(ctx, client, address, &r) || len(r.Issuers) == 0 {
			continue
		}
		if !strings.HasPrefix(server+"/", canonical(r.Name)+"/") {
			return resource{}, fmt.Errorf("the server's sign-in metadata is for %q, not for this address: if that is the same server, use it", r.Name)
		}
		// The SDK checks that the document and the issuers are safe to use.
		_, err := oauthex.GetProtectedResourceMetadata(ctx, address, r.Name, client)
		return r, err
	}
	return resource{Name: server, Issuers: []string{origin}}, ctx.Err()
}

func getJSON(ctx context.Context, client *http.Client, address string, into *resource) bool {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return false
	}
	resp, err := client.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK && json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(into) == nil
}
