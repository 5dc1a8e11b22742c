package guard

import (
	"github.com/toolfab/toolfab/internal/guard/call"
	"github.com/toolfab/toolfab/internal/service"
)

// Ended records how a call that went on as a task came out.
func (g *Guard) Ended(c *call.Call, req *service.Request) { g.recorder.End(c, req) }
