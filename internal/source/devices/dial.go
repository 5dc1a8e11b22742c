package devices

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
)

// A dialer opens SSH shells. It is safe for concurrent use.
type dialer struct {
	knownHosts string

	// Files are read again when they change, and not for each device: unlocking a key is slow by design.
	mu    sync.Mutex
	stamp string
	check ssh.HostKeyCallback
	keys  map[string]unlockedKey
}

type unlockedKey struct {
	stamp, passphrase string
	signer            ssh.Signer
}

// A shell is the terminal of a device.
type shell struct {
	io.Reader
	io.Writer
	io.Closer
}

// dial signs in and starts a shell. The context bounds only that.
func (d *dialer) dial(ctx context.Context, to inventory.SSH) (_ *shell, err error) {
	if to.Username == "" {
		return nil, errors.New("it has no username: give one in the hosts, groups or defaults file")
	}
	check, err := d.hostKeys()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx) // ends the connection to the agent
	defer cancel()
	methods, err := d.methods(ctx, to)
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(to.Hostname, strconv.Itoa(to.Port))
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %w", err)
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	config := &ssh.ClientConfig{User: to.Username, Auth: methods, HostKeyCallback: check, HostKeyAlgorithms: algorithmsFor(check, address, conn.RemoteAddr())}
	secured, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, d.explain(err, address)
	}
	sh, err := startShell(ssh.NewClient(secured, channels, requests))
	if err != nil {
		return nil, fmt.Errorf("it gave no shell: %w", err)
	}
	keep()
	return sh, nil
}

func startShell(client *ssh.Client) (*shell, error) {
	const rows, columns = 10000, 511 // so that nothing is paged or wrapped
	session, err := client.NewSession()
	if err != nil {
		return nil, err
	}
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	return &shell{out, in, client}, errors.Join(inErr, outErr, session.RequestPty("vt100", rows, columns, nil), session.Shell())
}

func (d *dialer) explain(err error, address string) error {
	switch mismatch, ok := errors.AsType[*knownhosts.KeyError](err); {
	case ok && len(mismatch.Want) > 0:
		return fmt.Errorf("its host key has changed, so nothing was sent: if the device was replaced, correct %s:%d", d.knownHosts, mismatch.Want[0].Line)
	case ok:
		return fmt.Errorf("its host key is not known, so nothing was sent: add %s to %s, as ssh-keyscan prints it", knownhosts.Normalize(address), d.knownHosts)
	case strings.Contains(err.Error(), "unable to authenticate"): // it has no type
		return errors.New("it refused to sign in: check its username and credentials")
	}
	return err
}

func (d *dialer) hostKeys() (ssh.HostKeyCallback, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if stamp := textfile.Stamp(d.knownHosts); d.check == nil || stamp != d.stamp {
		check, err := knownhosts.New(d.knownHosts)
		if err != nil {
			return nil, fmt.Errorf("host keys cannot be checked (devices.known_hosts): %w", err)
		}
		d.check, d.stamp = check, stamp
	}
	return d.check, nil
}

// algorithmsFor puts first the kinds of key that are on record for a host. It
// might otherwise show another of its keys, which would look like a change.
func algorithmsFor(check ssh.HostKeyCallback, address string, remote net.Addr) []string {
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	mismatch, ok := errors.AsType[*knownhosts.KeyError](check(address, remote, nobody))
	if !ok || len(mismatch.Want) == 0 {
		return nil
	}
	var first []string
	for _, known := range mismatch.Want {
		if known.Key.Type() == ssh.KeyAlgoRSA {
			first = append(first, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		first = append(first, known.Key.Type())
	}
	return slices.Concat(first, ssh.SupportedAlgorithms().HostKeys)
}

func (d *dialer) methods(ctx context.Context, to inventory.SSH) (methods []ssh.AuthMethod, err error) {
	var signers []ssh.Signer
	if to.KeyFile != "" {
		signer, err := d.key(to.KeyFile, to.Passphrase)
		if err != nil {
			return nil, fmt.Errorf("cannot use %s: %w", to.KeyFile, err)
		}
		signers = append(signers, signer)
	}
	if to.Agent || to.KeyFile == "" && to.Password == "" {
		held, err := agentKeys(ctx)
		if err != nil && to.KeyFile == "" && to.Password == "" {
			return nil, fmt.Errorf("it has no credentials, and no SSH agent answers at SSH_AUTH_SOCK: %w", err)
		}
		signers = append(signers, held...)
	}
	if len(signers) > 0 {
		methods = append(methods, ssh.PublicKeys(signers...))
	}
	if to.Password == "" {
		return methods, nil
	}
	return append(methods, ssh.Password(to.Password), ssh.KeyboardInteractive(func(_, _ string, questions []string, _ []bool) ([]string, error) {
		return slices.Repeat([]string{to.Password}, len(questions)), nil
	})), nil
}

func (d *dialer) key(path, passphrase string) (ssh.Signer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	stamp := textfile.Stamp(path)
	if key, ok := d.keys[path]; ok && key.stamp == stamp && key.passphrase == passphrase {
		return key.signer, nil
	}
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(text)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked && passphrase != "" {
		signer, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase))
	}
	if err == nil {
		d.keys[path] = unlockedKey{stamp, passphrase, signer}
	}
	return signer, err
}

// agentKeys returns signers that work until the context ends.
func agentKeys(ctx context.Context) ([]ssh.Signer, error) {
	socket := os.Getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, errors.New("it is not set")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	return agent.NewClient(conn).Signers()
}
