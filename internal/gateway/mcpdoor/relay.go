package mcpdoor

import (
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// Relay makes a door to one service, under its own names and with no guards,
// for a user who reaches their own server through it. Its scope is [RelayScope].
func Relay(s service.Service) (d *Door, closeDoor func()) {
	services := &service.Set{}
	services.Put(string(RelayScope), s)
	publisher := publish.New(publish.Config{Services: services, Verbatim: true})
	d = New(publisher, inventory.Default().Limits)
	return d, func() {
		d.Close()
		publisher.Close()
		services.Put(string(RelayScope), nil)
	}
}

// RelayScope is the scope of a door made by [Relay].
const RelayScope publish.Scope = "server"
