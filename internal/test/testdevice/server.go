// Package testdevice plays network devices behind SSH, on loopback. It imitates
// the prompts and modes of three vendors, and none of their networking.
package testdevice

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// The platforms that a device can play.
const (
	Cisco   = "cisco_ios"
	Arista  = "arista_eos"
	Juniper = "juniper_junos"
)

// What every device takes to sign in.
const (
	User     = "netops"
	Password = "login-Pass-1"
)

// A Device answers "show hostname" and "show running-config", hangs at "show
// hang", never stops at "show flood", and rejects any other command and any
// line that holds "bad". Set its fields before [Start].
type Device struct {
	Name string
	// Platform is Cisco if it is empty.
	Platform string
	// Enable, if set, is asked for before privileged mode.
	Enable string
	// Key, if set, may sign in too.
	Key ssh.PublicKey
	// Delay is how long each show command takes.
	Delay time.Duration
	// Outputs has further commands.
	Outputs map[string]string

	listener net.Listener
	hostKey  ssh.Signer
	work     sync.WaitGroup

	mu       sync.Mutex
	conns    map[net.Conn]bool // nil once stopped
	logins   int
	received []string
	running  []string
	sessions map[string]bool
}

// Start runs devices until the test ends. It returns their hosts.yaml and known_hosts.
func Start(t testing.TB, devices ...*Device) (files map[string]string) {
	t.Helper()
	for _, d := range devices {
		_, key, err := ed25519.GenerateKey(rand.Reader)
		if err == nil {
			d.hostKey, err = ssh.NewSignerFromKey(key)
		}
		if err == nil {
			d.listener, err = net.Listen("tcp", "127.0.0.1:0")
		}
		if err != nil {
			t.Fatal(err)
		}
		d.sessions = map[string]bool{}
		if d.conns = map[net.Conn]bool{}; d.Platform == "" {
			d.Platform = Cisco
		}
		d.work.Go(d.accept)
		t.Cleanup(d.Stop)
	}
	return Files(devices...)
}

// Files returns the hosts.yaml and known_hosts of devices that have started.
func Files(devices ...*Device) map[string]string {
	var hosts, known strings.Builder
	for _, d := range devices {
		fmt.Fprintf(&hosts, "%s:\n  hostname: 127.0.0.1\n  port: %d\n  platform: %s\n  username: %s\n  password: %s\n", d.Name, d.Port(), d.Platform, User, Password)
		if d.Enable != "" {
			fmt.Fprintf(&hosts, "  connection_options: {netmiko: {extras: {secret: %s}}}\n", d.Enable)
		}
		fmt.Fprintln(&known, knownhosts.Line([]string{d.listener.Addr().String()}, d.hostKey.PublicKey()))
	}
	return map[string]string{"hosts.yaml": hosts.String(), "known_hosts": known.String()}
}

// Port is where it listens.
func (d *Device) Port() int { return d.listener.Addr().(*net.TCPAddr).Port }

// Stop ends its connections, and takes no more.
func (d *Device) Stop() {
	d.listener.Close()
	d.mu.Lock()
	conns := d.conns
	d.conns = nil
	d.mu.Unlock()
	for conn := range conns {
		conn.Close()
	}
	d.work.Wait()
}

// Drop ends its present connections.
func (d *Device) Drop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for conn := range d.conns {
		conn.Close()
	}
}

// Open counts its present connections.
func (d *Device) Open() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.conns)
}

// Logins counts the sessions that it has started.
func (d *Device) Logins() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logins
}

// Received lists the lines that it was sent, less empty ones and terminal settings.
func (d *Device) Received() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.received)
}

// Running is the configuration lines that have taken effect.
func (d *Device) Running() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.running, "\n")
}

// Pending counts the named configuration sessions that were neither committed nor aborted.
func (d *Device) Pending() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.sessions)
}

func (d *Device) accept() {
	for {
		conn, err := d.listener.Accept()
		if err != nil {
			return
		}
		d.mu.Lock()
		if d.conns == nil {
			conn.Close()
		} else {
			d.conns[conn] = true
		}
		d.mu.Unlock()
		d.work.Go(func() {
			d.serve(conn)
			conn.Close()
			d.mu.Lock()
			defer d.mu.Unlock()
			delete(d.conns, conn)
		})
	}
}

func (d *Device) serve(conn net.Conn) {
	admit := func(meta ssh.ConnMetadata, right bool) (*ssh.Permissions, error) {
		if !right || meta.User() != User {
			return nil, errors.New("refused")
		}
		return &ssh.Permissions{}, nil
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(meta ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		return admit(meta, d.Key != nil && bytes.Equal(key.Marshal(), d.Key.Marshal()))
	}}
	if d.Platform == Arista { // which asks for a password as a question
		config.KeyboardInteractiveCallback = func(meta ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
			answers, _ := ask("", "", []string{"Password: "}, []bool{false})
			return admit(meta, slices.Equal(answers, []string{Password}))
		}
	} else {
		config.PasswordCallback = func(meta ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
			return admit(meta, string(password) == Password)
		}
	}
	config.AddHostKey(d.hostKey)
	_, channels, global, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	d.work.Go(func() { ssh.DiscardRequests(global) })
	offered, ok := <-channels
	if !ok {
		return
	}
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	for request := range requests {
		_ = request.Reply(true, nil) // the client may have left
		if request.Type == "shell" {
			d.mu.Lock()
			d.logins++
			d.mu.Unlock()
			(&terminal{Device: d, line: channel}).run()
			return
		}
	}
}
