package broker_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolfab/toolfab/internal/inventory"
)

func TestTLS(t *testing.T) {
	source := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	hub := local(t)
	hub.Broker = inventory.Broker{Token: "right", TLS: &inventory.TLS{Cert: write("CERTIFICATE", source.Certificate().Raw), Key: write("PRIVATE KEY", key)}}
	open(t, hub)

	guest := inventory.Default()
	guest.Broker = inventory.Broker{URL: []string{open(t, hub).Conn().ConnectedAddr()}, Token: "right"}
	refused(t, guest, "certificate")
	guest.Broker.TLS = &inventory.TLS{CA: hub.Broker.TLS.Cert}
	if _, err := open(t, guest).Conn().TLSConnectionState(); err != nil {
		t.Error(err)
	}
}
