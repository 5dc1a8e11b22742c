package broker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	superviseEvery = 500 * time.Millisecond
	// reserveSize is the disk that a server holds back and frees when the disk
	// is full, so that an operator can still delete tokens and purge jobs.
	reserveSize = 2 << 20
	// leastStore keeps a store usable that is opened while the disk is full.
	leastStore = 8 << 20
)

// supervise restarts the server after a failed write, since NATS never writes
// to that store again. Until the folder takes writes it leaves the server
// running, which still reads tokens and carries calls.
func (f *folder) supervise(ctx context.Context) {
	var backoff service.Backoff
	var restarted time.Time
	stuck := rate.Sometimes{Interval: time.Minute}
	for pause := superviseEvery; service.Sleep(ctx, pause) == nil; {
		pause = superviseEvery
		switch s := f.server.Load(); {
		case s == nil:
		case s.failure() == nil:
			s.limitStores()
			spendReserve(f.dir)
			keepReserve(f.dir)
		case makeWritable(f.dir):
			if time.Since(restarted) > time.Minute {
				backoff = service.Backoff{First: superviseEvery, Longest: 15 * time.Second}
			}
			f.log.Warn("restarting the broker, whose store had stopped", "error", s.failure())
			f.restart()
			restarted, pause = time.Now(), backoff.Next()
		default:
			stuck.Do(func() {
				f.log.Error("a store has stopped, and the broker cannot restart until its folder takes writes: free some disk or descriptors", "folder", f.dir)
			})
		}
	}
}

// spendReserve frees the reserve if the disk is full. No write need have failed
// for that to matter: a server's start and a new store also need room.
func spendReserve(dir string) {
	if free, err := freeSpace(dir); err == nil && free < reserveSize/8 {
		_ = os.Remove(filepath.Join(dir, reserveFile)) // there may be none
	}
}

func keepReserve(dir string) {
	path := filepath.Join(dir, reserveFile)
	if _, err := os.Stat(path); err == nil {
		return
	}
	if free, err := freeSpace(dir); err == nil && free > 4*reserveSize && os.WriteFile(path, make([]byte, reserveSize), 0o600) != nil {
		_ = os.Remove(path) // the next round tries again
	}
}

// makeWritable frees the reserve, and reports whether a restart would find disk and descriptors.
func makeWritable(dir string) bool {
	const descriptors = 32
	path := filepath.Join(dir, reserveFile)
	defer os.Remove(path)
	if os.WriteFile(path, make([]byte, reserveSize/8), 0o600) != nil {
		return false
	}
	for range descriptors {
		file, err := os.Open(path)
		if err != nil {
			return false
		}
		defer file.Close()
	}
	return true
}

// failure says why one of the server's stores has stopped, if one has.
func (s *embedded) failure() error {
	if text := s.logged.failedWrite.Load(); text != nil {
		return errors.New(*text)
	} else if !s.JetStreamEnabled() {
		return errors.New("JetStream has shut down")
	}
	return nil
}

// limitStores allows each store a quarter of the disk that the stores have or
// could have. Jobs, approvals and kept results then leave room for tokens. As an
// account's limit, it also reaches the processes on other machines.
func (s *embedded) limitStores() {
	free, err := freeSpace(s.dir)
	if err != nil {
		return // the last limit stands
	}
	account := s.GlobalAccount()
	used := int64(account.JetStreamUsage().Store) //nolint:gosec // no disk is that large
	// It fails only once JetStream has shut down, which failure reports.
	_ = account.UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {
		MaxMemory: -1, MaxStore: -1, MaxStreams: -1, MaxConsumers: -1, MaxAckPending: -1, MemoryMaxStreamBytes: -1,
		StoreMaxStreamBytes: max((free+used)/4, leastStore),
	}})
}

// dropDamagedConsumers removes the files of each consumer that the server could
// not load, which would keep it from being made again. A consumer holds only a
// position in its stream. It reports whether it removed any.
func (s *embedded) dropDamagedConsumers() (dropped bool) {
	loaded, err := s.Jsz(&server.JSzOptions{Accounts: true, Streams: true, Consumer: true})
	if err != nil {
		return false
	}
	for _, account := range loaded.AccountDetails {
		for _, stream := range account.Streams {
			dir := filepath.Join(s.dir, server.JetStreamStoreDir, account.Name, "streams", stream.Name, "obs")
			stored, _ := os.ReadDir(dir) // a stream need have none
			for _, entry := range stored {
				isLoaded := func(c *server.ConsumerInfo) bool { return c.Name == entry.Name() }
				if !slices.ContainsFunc(stream.Consumer, isLoaded) && os.RemoveAll(filepath.Join(dir, entry.Name())) == nil {
					s.logged.log.Warn("rebuilding a consumer whose files are damaged", "stream", stream.Name, "consumer", entry.Name())
					dropped = true
				}
			}
		}
	}
	return dropped
}
