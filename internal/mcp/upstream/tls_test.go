package upstream_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

func TestAServicePresentsItsClientCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(testserver.Handler(testserver.New(), true))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	dir := st.Files{
		"cert.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		"key.pem":  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}.Write(t)
	st.Try(t, dir, "{url: '"+server.URL+"', tls: {ca: cert.pem, cert: cert.pem, key: key.pem}}").Await(service.Ready)
	st.Try(t, dir, "{url: '"+server.URL+"', tls: {ca: cert.pem}}").Await(service.Down)
}
