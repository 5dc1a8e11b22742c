//go:build !windows

package broker

import "syscall"

// freeSpace is how many more bytes this user may write to a folder's disk.
func freeSpace(dir string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	return int64(disk.Bavail) * int64(disk.Bsize), err //nolint:gosec,unconvert // the types differ by system
}
