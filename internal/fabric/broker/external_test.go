package broker_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/toolfab/toolfab/internal/inventory"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCredentialsFileAndNoJetStream(t *testing.T) {
	operator, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	resolver, accountKey := new(server.MemAccResolver), must(account.PublicKey())
	if err := resolver.Store(accountKey, must(jwt.NewAccountClaims(accountKey).Encode(operator))); err != nil {
		t.Fatal(err)
	}
	s := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: resolver,
	}))
	s.Start()
	t.Cleanup(s.Shutdown)

	inv := inventory.Default()
	inv.Broker.URL = []string{s.ClientURL()}
	refused(t, inv, "refused the credential")

	inv.Broker.Credentials = filepath.Join(t.TempDir(), "user.creds")
	creds := must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed())))
	if err := os.WriteFile(inv.Broker.Credentials, creds, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := open(t, inv).KeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "notes"}); err == nil || !strings.Contains(err.Error(), "--jetstream") {
		t.Errorf("got %v", err)
	}
}

// A leaf node does that.
func TestALoneServerThatNamesACluster(t *testing.T) {
	s := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), Cluster: server.ClusterOpts{Name: "leaf"},
	}))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	inv := inventory.Default()
	inv.Broker.URL = []string{s.ClientURL()}
	if _, err := open(t, inv).KeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: "notes"}); err != nil {
		t.Error(err)
	}
}

func TestABoundedAccountHasRoomForEveryStore(t *testing.T) {
	s := must(server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir()}))
	s.Start()
	t.Cleanup(s.Shutdown)
	limits := server.JetStreamAccountLimits{MaxStore: 64 << 20, MaxStreams: -1, MaxConsumers: -1, MaxBytesRequired: true}
	if err := s.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": limits}); err != nil {
		t.Fatal(err)
	}
	inv := inventory.Default()
	inv.Broker.URL = []string{s.ClientURL()}
	b := open(t, inv)
	for _, name := range []string{"jobs", "job_blobs", "tokens", "users", "logins", "accounts", "sessions", "approvals", "results", "keys"} {
		if _, err := b.KeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: name}); err != nil {
			t.Error(err)
		}
	}
}
