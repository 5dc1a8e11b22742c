package service

import (
	"fmt"
	"io"
	"strings"
)

// A GoApp is what tool.Wrap returns. It lets the rest of Toolfab run an app
// without the public package showing an internal type.
type GoApp interface {
	// Serve fails if any of the app's tools, prompts or resources cannot work.
	Serve(GoConfig) (GoService, error)
}

// A GoConfig says how to serve a Go app.
type GoConfig struct {
	// Guard applies the tools' own guardrails, where no gateway does.
	Guard bool
	// Wants, if set, chooses among the tools.
	Wants func(*Tool) bool
	// Account, which may be nil, goes into the catalog.
	Account *Account
}

// A GoService is a Go app as a service. Close ends the calls that wait for an
// answer; the app stays its owner's to close.
type GoService interface {
	Service
	io.Closer
}

// CheckName refuses a name that some host or model API would not take.
func CheckName(name string) error {
	if name == "" || len(name) > 128 || strings.ContainsFunc(name, foreign) {
		return fmt.Errorf("the name %q must be 1 to 128 letters, digits, _ or -", name)
	}
	return nil
}

func foreign(r rune) bool {
	return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
}
