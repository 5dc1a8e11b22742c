package accounts

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
)

// ErrNoKey means that this process cannot encrypt credentials.
var ErrNoKey = errors.New("there is no key for users' credentials here: give every gateway the same gateway.credential_keys")

var errOtherKey = errors.New("it was encrypted with a key that this gateway lacks: the operator must add that to gateway.credential_keys")

// A sealed value is encrypted, and names its key.
type sealed struct {
	Key  string `json:"key"`
	Data []byte `json:"data"`
}

type key struct {
	id   string
	aead cipher.AEAD
}

// A keyring encrypts with its first key, and decrypts with any.
type keyring []key

// ownsKey reports whether an inventory without keys makes its own. One that joins
// another's broker must not, as the other gateways could not read what it stored.
func ownsKey(inv *inventory.Inventory) bool { return len(inv.Broker.URL) == 0 }

// loadKeys returns the inventory's keys, and then the state folder's. If there is
// none and create is set, it makes one if it may.
func loadKeys(inv *inventory.Inventory, create bool) (keyring, error) {
	texts, path := slices.Clone(inv.Gateway.CredentialKeys), filepath.Join(inv.StateDir, inventory.KeyFile)
	data, err := textfile.Read(path, 1<<10)
	if errors.Is(err, fs.ErrNotExist) && create && len(texts) == 0 && ownsKey(inv) {
		data, err = createKey(path)
	}
	switch text := strings.TrimSpace(string(data)); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return nil, fmt.Errorf("reading the key for users' credentials: %w", err)
	case text == "":
		return nil, fmt.Errorf("%s is empty: restore it, or remove it and have users connect again", path)
	default:
		texts = append(texts, text)
	}
	var ring keyring
	for _, text := range texts {
		k, err := deriveKey(text)
		if err != nil {
			return nil, err
		}
		ring = append(ring, k)
	}
	return ring, nil
}

// createKey gives processes that race the same key, and has it on disk before it is used.
func createKey(path string) ([]byte, error) {
	if err := textfile.Create(path, []byte(rand.Text()+rand.Text()+"\n")); err != nil {
		return nil, err
	}
	data, err := textfile.Read(path, 1<<10)
	if err != nil {
		return nil, err
	}
	return data, textfile.Replace(path, data, true)
}

func deriveKey(text string) (key, error) {
	const size, idSize = 32, 6
	derived, err := hkdf.Key(sha256.New, []byte(text), nil, "toolfab credentials v1", size+idSize)
	if err != nil {
		return key{}, err
	}
	block, err := aes.NewCipher(derived[:size])
	if err != nil {
		return key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return key{hex.EncodeToString(derived[size:]), aead}, err
}

// A slot is where a value belongs. It cannot be decrypted anywhere else.
type slot struct {
	owner
	name string
}

func (s slot) binding() []byte { return rawjson.Marshal([]string{s.User, s.Service, s.name}) }

func (r keyring) seal(s slot, plain []byte) sealed {
	return sealed{r[0].id, r[0].aead.Seal(nil, nil, plain, s.binding())}
}

func (r keyring) open(s slot, value sealed) ([]byte, error) {
	i := slices.IndexFunc(r, func(k key) bool { return k.id == value.Key })
	if i < 0 {
		return nil, errOtherKey
	}
	plain, err := r[i].aead.Open(nil, nil, value.Data, s.binding())
	if err != nil {
		return nil, errors.New("it is damaged")
	}
	return plain, nil
}
