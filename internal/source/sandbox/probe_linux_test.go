package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/inventory"
)

// TestMain also makes this executable the program under test, which tries what each line of its input says.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != "probe" {
		os.Exit(m.Run())
	}
	runtime.LockOSThread()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := append(strings.Fields(lines.Text()), "", "")
		if err := attempt(words[0], os.ExpandEnv(words[1]), words[2]); err != nil {
			fmt.Printf("%q\n", err)
		} else {
			fmt.Println("ok")
		}
	}
	unix.Exit(7)
}

func attempt(action, a, b string) (err error) {
	n, _ := strconv.Atoi(a)
	switch action {
	case "read":
		_, err = os.ReadFile(a)
	case "write":
		err = os.WriteFile(a, []byte("changed"), 0o600)
	case "chmod":
		err = os.Chmod(a, 0o700)
	case "remove":
		err = os.Remove(a)
	case "rename":
		err = os.Rename(a, b)
	case "link":
		err = os.Link(a, b)
	case "symlink":
		err = os.Symlink(a, b)
	case "signal":
		err = unix.Kill(n, 0)
	case "trace":
		err = unix.PtraceSeize(n)
	case "descriptor":
		_, err = os.Readlink("/proc/self/fd/" + a)
	case "unmount":
		err = unix.Unmount(a, unix.MNT_DETACH)
	case "keyring":
		_, err = unix.KeyctlGetKeyringID(unix.KEY_SPEC_PROCESS_KEYRING, true)
	case "tcp", "unix":
		_, err = net.Dial(action, a)
	case "listen":
		_, err = net.Listen("unix", a)
	case "pair":
		_, err = unix.Socketpair(unix.AF_UNIX, n, 0)
	case "old-kernel":
		err = filterCalls(false)
	case "get":
		err = get(a)
	case "daemon": // it holds a FIFO open, outside the program's session
		cmd := exec.Command("/bin/sh", "-c", `trap "" TERM; exec sleep 600 >`+a)
		cmd.SysProcAttr = &unix.SysProcAttr{Setsid: true}
		err = cmd.Start()
	case "new":
		_, err = New(inventory.Sandbox{}, "", nil)
	default:
		panic(action)
	}
	return err
}

func get(address string) error {
	through, _ := url.Parse(os.Getenv("HTTP_PROXY"))
	resp, err := (&http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(through)}}).Get(address)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); string(body) != "hello" {
		return errors.New(string(body))
	}
	return nil
}

type probe struct {
	*proc.Process

	t       *testing.T
	answers *bufio.Reader
}

func startProbe(t *testing.T, launcher proc.Launcher, dir, user string) probe {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	p, err := proc.Start(proc.Command{Path: self, Args: []string{"probe"}, Dir: dir, Env: proc.Env(map[string]string{proc.UserVariable: user}), Launcher: launcher})
	must(t, err)
	t.Cleanup(func() { p.Stop(0) })
	return probe{p, t, bufio.NewReader(p.Stdout)}
}

func (p probe) ask(line string) string {
	p.t.Helper()
	fmt.Fprintln(p.Stdin, line)
	answer, err := p.answers.ReadString('\n')
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", line, err, p.Stderr())
	}
	return strings.TrimSpace(answer)
}

func (p probe) can(lines ...string) {
	p.t.Helper()
	for _, line := range lines {
		if answer := p.ask(line); answer != "ok" {
			p.t.Errorf("%s: %s", line, answer)
		}
	}
}

func (p probe) cannot(lines ...string) {
	p.t.Helper()
	for _, line := range lines {
		if p.ask(line) == "ok" {
			p.t.Errorf("%s: it worked", line)
		}
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
