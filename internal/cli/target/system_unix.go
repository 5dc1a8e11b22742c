//go:build unix

package target

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// folder returns the user's private place for sockets.
func folder() (string, error) {
	const longest = 64 // leaves room within the 104 bytes of a socket's path
	parent := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), os.TempDir())
	if len(parent) > longest {
		parent = "/tmp"
	}
	dir := filepath.Join(parent, fmt.Sprintf("toolfab-%d", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("cannot make a folder for --keep-alive (XDG_RUNTIME_DIR moves it): %w", err)
	}
	// Anyone can make a folder of that name in /tmp, and wait for secrets there.
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Getuid() || !info.IsDir() || info.Mode().Perm()&0o077 != 0 {
		return "", fmt.Errorf("%s is not a folder that only you can use: remove it, or set XDG_RUNTIME_DIR", dir)
	}
	return dir, nil
}

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
