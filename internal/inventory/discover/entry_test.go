package discover

import (
	"fmt"
	"strings"
	"testing"
)

func entryOf(t *testing.T, fields string) Entry {
	t.Helper()
	env := Env{Lookup: func(string) (string, bool) { return "", false }}
	entries, warnings, err := Parse(env, "mcp.json", []byte(`{"mcpServers": {"a": {`+fields+`}}}`))
	if len(entries) != 1 {
		t.Fatal(warnings, err)
	}
	return entries[0]
}

func TestCredentialsInAnAddressAreNotShown(t *testing.T) {
	for address, want := range map[string]string{
		"https://ann:hunter2@h/mcp":       "https://***@h/mcp",
		"https://ann:hunter2@${HOST}/mcp": "https://***@${HOST}/mcp",
		"https://hunter2@h":               "https://***@h",
		"ann:hunter2@${HOST:-h}/mcp":      "***@${HOST:-h}/mcp",
		"https://h/@scope/name?by=a@b":    "https://h/@scope/name?by=a@b",
	} {
		e := entryOf(t, fmt.Sprintf(`"url": %q`, address))
		if _, _, err := e.Resolve(); e.Summary() != "http: "+want || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s is shown as %s, with the error %v", address, e.Summary(), err)
		}
	}
}

func TestBooleanAuthIsNoToken(t *testing.T) {
	for _, on := range []bool{false, true} {
		if s := entryOf(t, fmt.Sprintf(`"url": "https://h", "auth": %v`, on)).Written; len(s.Headers) > 0 || s.OAuth.Off == on {
			t.Errorf("auth: %v gives %+v", on, s)
		}
	}
}

func TestEntryNamesItsProvider(t *testing.T) {
	if got := entryOf(t, `"url": "https://h", "oauth": {"authServerMetadataUrl": "https://id/m"}`).Written.OAuth.MetadataURL; got != "https://id/m" {
		t.Errorf("got %q", got)
	}
}

func TestRedirectIsTheOneThatTheEditorRegistered(t *testing.T) {
	for oauth, want := range map[string]string{
		`{"callbackPort": 3118}`:                         "http://localhost:3118/callback",
		`{"redirectUri": "http://127.0.0.1:19876/back"}`: "http://127.0.0.1:19876/back",
	} {
		if got := entryOf(t, `"url": "https://h", "oauth": `+oauth).Written.OAuth.RedirectURI; got != want {
			t.Errorf("%s gives %s", oauth, got)
		}
	}
}
