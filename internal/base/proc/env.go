package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// UserVariable names the caller to a program that runs for one. It is empty if they did not sign in.
const UserVariable = "TOOLFAB_USER"

// These list the inventories and the services that a process descends from,
// nearest first. Every child gets them, so that a loop through any of them is found.
const (
	ParentInventories = "TOOLFAB_PARENT_INVENTORIES"
	ParentServices    = "TOOLFAB_PARENT_SERVICES"
)

// Env returns a small base environment plus extra, so that a child sees none
// of this process's secrets unless it is given them.
func Env(extra map[string]string) []string {
	env := []string{}
	for _, name := range []string{
		"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER", ParentInventories, ParentServices,
		// Windows programs need these.
		"APPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA", "PATHEXT", "PROCESSOR_ARCHITECTURE",
		"PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
	} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		env = append(env, name+"="+extra[name])
	}
	return env
}

// NetworkEnv returns this process's proxy and CA variables, which a program needs
// to fetch anything on a company network, less those that own sets in either case.
func NetworkEnv(own map[string]string) (env []string) {
	for _, name := range []string{
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "UV_NATIVE_TLS",
		"NODE_EXTRA_CA_CERTS", "NODE_USE_ENV_PROXY", "NODE_USE_SYSTEM_CA",
	} {
		_, upper := own[strings.ToUpper(name)]
		_, lower := own[strings.ToLower(name)]
		if value, ok := os.LookupEnv(name); ok && !upper && !lower {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Check says why a command's program cannot be found now, if it cannot.
func (c Command) Check() error {
	_, err := lookPath(c)
	return err
}

// lookPath finds a program as the child would: in its folder if the name has
// a path, else on its own PATH and then on this process's.
func lookPath(c Command) (string, error) {
	if c.Dir != "" {
		if info, err := os.Stat(c.Dir); err != nil || !info.IsDir() {
			return "", fmt.Errorf("cannot start %s: its working folder %s does not exist", c.Path, c.Dir)
		}
	}
	candidates := []string{c.Path}
	if filepath.Base(c.Path) == c.Path {
		candidates = append(onPath(c.Env, c.Path), c.Path)
	} else if !filepath.IsAbs(c.Path) {
		candidates[0], _ = filepath.Abs(filepath.Join(c.Dir, c.Path))
	}
	var err error
	for _, candidate := range candidates {
		var path string
		if path, err = exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("program %q not found: install it, or give its full path", c.Path)
	}
	return "", fmt.Errorf("cannot start %s: %w", c.Path, errors.Unwrap(err))
}

func onPath(env []string, program string) (candidates []string) {
	for _, variable := range slices.Backward(env) {
		if list, ok := strings.CutPrefix(variable, "PATH="); ok {
			for _, dir := range filepath.SplitList(list) {
				if filepath.IsAbs(dir) {
					candidates = append(candidates, filepath.Join(dir, program))
				}
			}
			break
		}
	}
	return candidates
}
