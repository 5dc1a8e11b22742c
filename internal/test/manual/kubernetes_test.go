package manual

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
)

func TestKubernetesConfigurationLoads(t *testing.T) {
	const dir, token = "../../../packaging/kubernetes/", "t0123abcd"
	t.Setenv("BROKER_TOKEN", token)
	t.Setenv("POD_NAME", "nats-0")
	inv, servers := must(inventory.Load(dir+"inventory.yaml")), must(server.ProcessConfigFile(dir+"nats.conf"))
	if err := broker.Check(inv.Broker); err != nil || inv.Broker.Token != servers.Authorization || len(inv.Broker.URL) != len(servers.Routes) || !servers.SyncAlways {
		t.Errorf("the inventory and nats.conf disagree: %v", err)
	}
}
