package limit

import "time"

// Door holds the limits of an MCP endpoint, named as in the inventory.
type Door struct {
	Request, Result, Depth, Calls, Sessions int
	CallTime, SessionIdle                   time.Duration
}

// DefaultDoor returns the limits that hold where nobody has set any.
func DefaultDoor() Door {
	return Door{
		Request: 16 << 20, Result: 64 << 20, Depth: 200, Calls: 10_000, Sessions: 10_000,
		CallTime: 10 * time.Minute, SessionIdle: 30 * time.Minute,
	}
}
