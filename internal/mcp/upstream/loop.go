package upstream

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

var errLoop = errors.New("a loop")

// maxHops and maxHopText bound what a server can make this gateway pass on.
const maxHops, maxHopText = 1000, 256

// ownHop goes in the catalog even while the service is down. Otherwise a loop
// would vanish whenever it was found, and come back at the next try.
func (s *Service) ownHop() []service.Hop {
	if s.config.ID == "" {
		return nil
	}
	return []service.Hop{{ID: s.config.ID}}
}

// hops asks a gateway what is behind it, and fails if this service is.
func (s *Service) hops(ctx context.Context, client *mcp.Client) ([]service.Hop, error) {
	behind, err := client.Hops(ctx)
	if err != nil || behind == nil {
		return nil, err
	}
	hops, seen := s.ownHop(), map[string]bool{}
	for _, hop := range behind {
		hop.Path = fmt.Sprintf("%.*s", maxHopText, hop.Path)
		if hop.ID == s.config.ID && hop.ID != "" {
			return nil, fmt.Errorf("%w: its server is a gateway that publishes this same service (%s -> %s): remove one of these services, or point it at /mcp/<service>", errLoop, s.config.Name, hop.Path)
		}
		if !seen[hop.ID] && len(hops) < maxHops && len(hop.ID) <= maxHopText {
			seen[hop.ID], hops = true, append(hops, hop)
		}
	}
	return hops, nil
}
