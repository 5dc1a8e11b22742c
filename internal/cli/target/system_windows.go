package target

import (
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/windows"
)

// folder returns the user's private place for sockets. It inherits the access
// rules of the user's profile.
func folder() (string, error) {
	local, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(local, "toolfab", "run")
	return dir, os.MkdirAll(dir, 0o700)
}

func detached() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}
