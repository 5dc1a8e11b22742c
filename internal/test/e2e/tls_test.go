package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// issue writes a new self-signed certificate and its key to one file, and
// returns a client that trusts only that.
func issue(t *testing.T, path string) *http.Client {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	check(t, os.WriteFile(path, append(text, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func TestRenewedCertificateNeedsNoRestart(t *testing.T) {
	file := filepath.Join(t.TempDir(), "gateway.pem")
	first := issue(t, file)
	g := serve(t, fmt.Sprintf("gateway: {tls: {cert: %q, key: %[1]q}}\nservices: {up: %s}", file, overHTTP(t, newEra)))
	use := func(client *http.Client, era string) {
		connect(t, &mcp.StreamableClientTransport{Endpoint: g.url + "/mcp/up", HTTPClient: client, MaxRetries: -1}, era).want("ask", "accept Ada")
	}
	check(t, os.WriteFile(file, []byte("half written"), 0o600))
	use(first, oldEra)
	use(issue(t, file), newEra)
}
