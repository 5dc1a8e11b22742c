package shell

import (
	"bytes"
	"context"
	"io"
	"sync"
)

// An input shares a stream between the editor and a tool's questions. A read
// from a terminal cannot be interrupted, so one that is given up on serves
// the next reader instead.
type input struct {
	in io.Reader

	mu      sync.Mutex
	pending chan error // of the read under way, which fills unread
	unread  []byte
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// until returns a reader that gives up when the context ends.
func (i *input) until(ctx context.Context) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.pending == nil && len(i.unread) == 0 {
			done := make(chan error, 1)
			i.pending = done
			go func() { // ends with a key, or with the process
				buf := make([]byte, 4096)
				n, err := i.in.Read(buf)
				i.unread = buf[:n]
				done <- err
			}()
		}
		if i.pending != nil {
			select {
			case err := <-i.pending:
				i.pending = nil
				if len(i.unread) == 0 {
					return 0, err
				}
			case <-ctx.Done():
				return 0, context.Cause(ctx)
			}
		}
		n := copy(p, i.unread)
		i.unread = i.unread[n:]
		return n, nil
	})
}

// A keyboard makes Ctrl-C clear the line, where the editor would quit.
type keyboard struct {
	in     io.Reader
	queued []byte
}

func (k *keyboard) Read(p []byte) (int, error) {
	const ctrlC, toEndAndErase = "\x03", "\x05\x15"
	if len(k.queued) == 0 {
		n, err := k.in.Read(p)
		if n == 0 {
			return 0, err
		}
		k.queued = bytes.ReplaceAll(p[:n], []byte(ctrlC), []byte(toEndAndErase))
	}
	n := copy(p, k.queued)
	k.queued = k.queued[n:]
	return n, nil
}
