package client

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

// browserCommand gives the command that opens an address, and whether a person
// is likely to see the page.
func browserCommand() (words []string, seen bool) {
	if words, err := discover.SplitCommand(os.Getenv("BROWSER"), runtime.GOOS); err == nil {
		return words, true
	}
	local := os.Getenv("SSH_CONNECTION") == "" && os.Getenv("CI") == ""
	switch runtime.GOOS {
	case "darwin":
		return []string{"open"}, local
	case "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler"}, local
	}
	return []string{"xdg-open"}, os.Getenv("CI") == "" && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != ""
}

func hasBrowser() bool {
	words, seen := browserCommand()
	if !seen {
		return false
	}
	_, err := exec.LookPath(words[0])
	return err == nil
}

// openBrowser prints the address too, since there may be no browser to open.
func openBrowser(t term.IO, address string) {
	fmt.Fprintf(t.Err, "Opening a browser to sign in. If none opens, visit:\n\n  %s\n\n", term.Escape(address))
	words, _ := browserCommand()
	// The browser belongs to the user, and outlives this command.
	if browser := exec.Command(words[0], append(words[1:], address)...); browser.Start() == nil {
		_ = browser.Process.Release()
	}
}
