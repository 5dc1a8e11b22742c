package client

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/term"
)

// What follows is shared by the commands that change the inventory.

func inventoryFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("inventory", "i", term.DefaultInventory, "the inventory `file`")
}

func sayf(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, term.Escape(fmt.Sprintf(format, args...)))
}

func isLoopback(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

// recordsFolder holds the backups of install.
func recordsFolder() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "toolfab", "installs"), err
}

// oneAtATime runs an edit while no other command of this user makes one. With
// nowhere to keep the lock it runs anyway: a file that changed meanwhile is not written.
func oneAtATime(ctx context.Context, edit func() error) error {
	if dir, err := recordsFolder(); err == nil && os.MkdirAll(dir, 0o700) == nil {
		lock := flock.New(filepath.Join(dir, "lock"))
		_, _ = lock.TryLockContext(ctx, 20*time.Millisecond)
		defer lock.Close()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return edit()
}
