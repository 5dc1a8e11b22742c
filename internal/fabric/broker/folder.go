package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rogpeppe/go-internal/robustio"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A folder dials the broker of a state folder, starting it first if no other
// process holds the lock. The client dials again whenever it loses the server,
// which is all there is to taking over.
type folder struct {
	dir    string
	config inventory.Broker
	token  string
	log    *slog.Logger

	stopSupervising context.CancelFunc
	supervising     sync.WaitGroup

	mu      sync.Mutex
	lock    *flock.Flock
	server  atomic.Pointer[embedded] // changed only under mu
	failure error                    // of the last try at starting the server
	joined  bool                     // another process has been seen to hold the lock
	retired bool
}

func openFolder(inv *inventory.Inventory, log *slog.Logger) (*folder, error) {
	if err := Prepare(inv.StateDir); err != nil {
		return nil, err
	}
	token, err := readOrCreate(filepath.Join(inv.StateDir, tokenFile), rand.Text())
	if err != nil {
		return nil, fmt.Errorf("reading the broker's credential: %w", err)
	}
	lock := flock.New(filepath.Join(inv.StateDir, lockFile))
	ctx, cancel := context.WithCancel(context.Background())
	f := &folder{dir: inv.StateDir, config: inv.Broker, token: token, log: log, lock: lock, stopSupervising: cancel}
	f.supervising.Go(func() { f.supervise(ctx) })
	return f, nil
}

// connect waits out a holder that is still starting or already stopping.
func (f *folder) connect(ctx context.Context, opts []nats.Option) (*nats.Conn, error) {
	opts = append(opts, nats.Token(f.token), nats.SetCustomDialer(f), nats.SkipHostLookup())
	if f.config.TLS != nil {
		config, err := trustOnly(f.config.TLS)
		if err != nil {
			return nil, err
		}
		opts = append(opts, nats.Secure(config))
	}
	for {
		if err := f.hold(); err != nil {
			return nil, err
		}
		conn, err := nats.Connect("nats://localhost", opts...)
		if errors.Is(err, nats.ErrAuthorization) {
			return nil, fmt.Errorf("the running broker refused the credential in %s: restart the process that holds that folder", filepath.Join(f.dir, tokenFile))
		} else if err == nil {
			return conn, nil
		}
		if service.Sleep(ctx, 10*time.Millisecond) != nil {
			return nil, fmt.Errorf("the process that holds %s does not answer (%w): %w", f.dir, err, ctx.Err())
		}
	}
}

// Dial implements [nats.CustomDialer].
func (f *folder) Dial(network, _ string) (net.Conn, error) {
	if err := f.hold(); err != nil {
		return nil, err
	}
	address, err := os.ReadFile(inventory.AddressFile(f.dir))
	if err != nil {
		return nil, err
	}
	dialer := net.Dialer{Timeout: nats.DefaultTimeout}
	return dialer.Dial(network, strings.TrimSpace(string(address)))
}

// hold starts the server, unless some process runs it already.
func (f *folder) hold() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.server.Load() != nil || f.retired {
		return nil
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return fmt.Errorf("locking the state folder: %w", err)
	} else if !locked {
		f.joined = true
		return nil
	}
	err := f.start()
	if err != nil {
		if f.joined && (f.failure == nil || f.failure.Error() != err.Error()) {
			f.log.Error("cannot take over the broker", "error", err)
		}
		f.failure = err
		return errors.Join(err, f.lock.Unlock())
	}
	return nil
}

func (f *folder) start() error {
	path := inventory.AddressFile(f.dir)
	_ = os.Remove(path) // left by a holder that was killed
	spendReserve(f.dir)
	s, address, err := embed(f.dir, f.config, f.token, f.log)
	if err == nil && s.dropDamagedConsumers() {
		s.stop() // a client may have been making one anew
		s, address, err = embed(f.dir, f.config, f.token, f.log)
	}
	if err != nil {
		return err
	}
	if err := textfile.Replace(path, []byte(address+"\n"), false); err != nil {
		s.stop()
		return err
	}
	f.server.Store(s)
	return nil
}

// restart keeps the lock, so that the process does not lose its place. If the
// start fails, the client's next dial tries again.
func (f *folder) restart() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.server.Load().stop()
	if f.failure = f.start(); f.failure != nil {
		f.log.Error("cannot restart the broker", "error", f.failure)
		f.server.Store(nil)
		_ = f.lock.Unlock() // another process may do better
	}
}

func (f *folder) holds() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.server.Load() != nil
}

// retire stops a process that is closing from taking over.
func (f *folder) retire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retired = true
}

func (f *folder) close() error {
	f.stopSupervising()
	f.supervising.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	if s := f.server.Swap(nil); s != nil {
		_ = os.Remove(inventory.AddressFile(f.dir)) // if this fails, the next holder removes it
		s.stop()
		_ = os.Remove(filepath.Join(f.dir, reserveFile)) // there may be none
	}
	return f.lock.Close()
}

// stateVersion is the layout of the state folder.
const stateVersion = 1

// The files of the state folder.
const (
	versionFile = "version"
	tokenFile   = "broker.token"
	lockFile    = "broker.lock"
	reserveFile = "broker.reserve"
)

// StoreFolder is where, in the state folder, the embedded server has its stores.
const StoreFolder = server.JetStreamStoreDir

// Transient reports whether a file of the state folder is one that the broker
// makes as it runs, and that holds nothing to keep.
func Transient(name string) bool {
	return name == versionFile || name == lockFile || name == reserveFile || name == inventory.AddressFile("")
}

// Lock keeps every process from running a state folder's broker, until unlock.
func Lock(dir string) (unlock func(), err error) {
	if err := Prepare(dir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	if locked, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the state folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("the state folder %s is in use: stop the process that holds it", dir)
	}
	return func() { lock.Close() }, nil
}

// Prepare creates a state folder that only its owner can read, and refuses
// one that a later release wrote.
func Prepare(dir string) error {
	if dir == "" {
		return errors.New("a broker needs a state folder: use an inventory file, or set TOOLFAB_STATE_DIR")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("creating the state folder (TOOLFAB_STATE_DIR moves it): %w", err)
	}
	text, err := readOrCreate(filepath.Join(dir, versionFile), strconv.Itoa(stateVersion))
	if err != nil {
		return fmt.Errorf("writing to the state folder (TOOLFAB_STATE_DIR moves it): %w", err)
	}
	if version, err := strconv.Atoi(text); err != nil || version > stateVersion {
		return fmt.Errorf("the state folder %s has version %.20q, and this release reads version %d: upgrade toolfab", dir, text, stateVersion)
	}
	// A volume that belongs to another user refuses this; what is inside is private all the same.
	_ = os.Chmod(dir, 0o700)
	return nil
}

// readOrCreate gives processes that race to create a file the same text.
func readOrCreate(path, text string) (string, error) {
	data, err := robustio.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := textfile.Create(path, []byte(text+"\n")); err != nil {
			return "", err
		}
		data, err = robustio.ReadFile(path)
	}
	if err == nil && len(data) == 0 { // what a power loss leaves of a new file
		return text, textfile.Replace(path, []byte(text+"\n"), false)
	}
	return strings.TrimSpace(string(data)), err
}
