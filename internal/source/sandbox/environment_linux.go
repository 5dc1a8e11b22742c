package sandbox

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/proc"
)

// Inside a sandbox.
const (
	ownFolder    = "/.sandbox"
	homeFolder   = ownFolder + "/home"
	nodePreload  = ownFolder + "/fetch.cjs"
	proxyAddress = "127.0.0.1:3128"
)

// cache returns the folder that outlasts a program, which is one for each
// user. It is empty on a system that has no place for it.
func (s *Sandbox) cache(env []string) string {
	base, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	sum := sha256.Sum256([]byte(s.id + "\x00" + getenv(env, proc.UserVariable)))
	dir := filepath.Join(base, "toolfab", "sandbox", hex.EncodeToString(sum[:16]))
	if os.MkdirAll(dir, 0o700) != nil {
		return ""
	}
	return dir
}

// environment points a program at its own folders and at the proxy.
func environment(env []string) []string {
	set := []string{"TMPDIR=/tmp", "XDG_CACHE_HOME=" + homeFolder + "/.cache", "NODE_USE_ENV_PROXY=1",
		"NODE_OPTIONS=" + strings.TrimSpace("--require "+nodePreload+" "+getenv(env, "NODE_OPTIONS"))}
	if getenv(env, "HOME") == os.Getenv("HOME") { // else the inventory chose one
		set = append(set, "HOME="+homeFolder)
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"} {
		set = append(set, name+"=http://"+proxyAddress)
	}
	return slices.Concat(env, set, []string{"NO_PROXY=", "no_proxy="}) // the last of a name counts
}

func getenv(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}
