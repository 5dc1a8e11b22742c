package accounts

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
)

const testKey = "a-key-for-this-test-01234567890123"

func testAccounts(t *testing.T, keys ...string) *Accounts {
	inv := &inventory.Inventory{StateDir: t.TempDir(), Gateway: inventory.Gateway{CredentialKeys: keys}}
	return &Accounts{Config: Config{Store: &Store{inventory: func() *inventory.Inventory { return inv }}}}
}

func TestVersion1Opens(t *testing.T) {
	data, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil || r.Version != version {
		t.Fatalf("version %d: %v", r.Version, err)
	}
	a, ann := testAccounts(t, "a-newer-key-0123456789012345678901", testKey), owner{"ann", "git"}
	ring, _ := a.Store.keys(false)
	if plain, err := ring.open(slot{ann, "key"}, r.Secrets["key"]); string(plain) != "hunter2" {
		t.Errorf("the secret is %q: %v", plain, err)
	}
	g, err := a.openGrant(ann, r.Connection)
	if err != nil || g.Access != "access" || g.Refresh != "refresh" || g.Client.TokenURL != "https://git.example/token" || !g.Expires.Equal(time.Unix(2e9, 0)) {
		t.Errorf("the grant is %+v: %v", g, err)
	}

	// Whoever can write to the broker cannot make a value someone else's.
	for _, other := range []owner{{"bob", "git"}, {"ann", "chat"}} {
		if _, err := a.openGrant(other, r.Connection); err == nil {
			t.Errorf("it opens for %v", other)
		}
	}
	if _, err := testAccounts(t).openGrant(ann, r.Connection); !errors.Is(err, errOtherKey) {
		t.Errorf("with no key: %v", err)
	}
}
