package builtin

import "sync"

// Ahead builds indexes before they are asked for, so that an agent's first
// search does not wait for one. The zero value is ready.
type Ahead struct {
	busy sync.Mutex
}

// start builds in the background, unless another index is being built: a
// catalog that keeps changing then costs one processor at most, and the index
// that was passed over is built by its first search.
func (a *Ahead) start(build func()) {
	if a.busy.TryLock() {
		go func() {
			defer a.busy.Unlock()
			build()
		}()
	}
}

// Close waits for the build under way, and lets no other start. Call it once.
func (a *Ahead) Close() { a.busy.Lock() }
