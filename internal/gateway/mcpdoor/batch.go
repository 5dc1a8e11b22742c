package mcpdoor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// One revision has JSON-RPC batches. Their responses are sent one by one, so
// that none waits for the slowest.
const (
	batchRevision = "2025-03-26"
	maxBatch      = 256
)

func isBatch(data []byte) bool { return bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n"), []byte("[")) }

// unbatch splits a batch from a session, which is nil if there is none.
func unbatch(s *session, data []byte) ([]json.RawMessage, *service.Error) {
	messages, err := rawjson.Elements(data)
	switch {
	case err != nil:
		return nil, service.Errorf(service.CodeParse, "invalid JSON: %v", err)
	case s == nil || s.revision != batchRevision:
		return nil, service.Errorf(service.CodeInvalidRequest, "only a session of revision %s has batches: send one message at a time", batchRevision)
	case len(messages) == 0 || len(messages) > maxBatch:
		return nil, service.Errorf(service.CodeInvalidRequest, "a batch holds 1 to %d messages", maxBatch)
	}
	return messages, nil
}

// handlers are goroutines whose panic is raised again in Wait, where net/http
// logs it. Left where it was, it would end the process.
type handlers struct {
	group sync.WaitGroup
	fault atomic.Pointer[string]
}

func (h *handlers) Go(handle func()) {
	h.group.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				h.fault.Store(new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
			}
		}()
		handle()
	})
}

func (h *handlers) Wait() {
	h.group.Wait()
	if fault := h.fault.Load(); fault != nil {
		panic(*fault)
	}
}
