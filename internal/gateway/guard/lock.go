package guard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// This file pins the definitions of tools, so that a server cannot change
// what agents are told without someone reading the change.

// version is the format of the file.
const version = 1

// A Lock is the accepted definition of each tool. A nil Lock accepts all.
type Lock struct {
	Version  int                    `json:"version"`
	Services map[string]LockedTools `json:"services"`
}

// LockedTools are one service's definitions by name, in canonical form.
type LockedTools map[string]json.RawMessage

// LockPath is where an inventory's lock is kept, or "" if it has no file.
func LockPath(inv *inventory.Inventory) string {
	if inv.Path == "" {
		return ""
	}
	return filepath.Join(filepath.Dir(inv.Path), "toolfab.lock")
}

// ReadLock returns nil if there is no such file.
func ReadLock(path string) (*Lock, error) {
	text, err := textfile.Read(path, textfile.Limit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var l Lock
	switch err := json.Unmarshal(text, &l); {
	case l.Version > version:
		return nil, fmt.Errorf("%s has version %d, and this release reads version %d: upgrade toolfab", path, l.Version, version)
	case err != nil || l.Version < 1:
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			path = fmt.Sprintf("%s:%d", path, 1+bytes.Count(text[:syntax.Offset], []byte("\n")))
		}
		return nil, fmt.Errorf("%s: not a lock file (%w): restore it, or delete it and run toolfab lock", path, cmp.Or(err, errors.New("it has no version")))
	}
	for _, tools := range l.Services {
		for name, def := range tools {
			tools[name] = service.Canonical(def)
		}
	}
	return &l, nil
}

// Accepts reports whether a tool is exempt, or is as it was locked.
func (l *Lock) Accepts(svc string, t *service.Tool) bool {
	return l == nil || svc == inventory.BuiltinService || t.Private || bytes.Equal(l.Services[svc][t.Name], service.Canonical(t.Def.JSON()))
}

// Updated returns the lock with the present tools of each service that is
// ready. It keeps the entries of services that are away.
func (l *Lock) Updated(services service.Directory) *Lock {
	next := &Lock{Version: version, Services: map[string]LockedTools{}}
	if l != nil {
		maps.Copy(next.Services, l.Services)
	}
	for name, catalog := range ready(services) {
		next.Services[name] = LockedTools{}
		for _, t := range catalog.Tools {
			if !t.Private {
				next.Services[name][t.Name] = service.Canonical(t.Def.JSON())
			}
		}
	}
	return next
}

// Write replaces the file in one step. The gateway may run as another user.
func (l *Lock) Write(path string) error { return textfile.Share(path, readable(rawjson.Marshal(l))) }

// readable indents JSON, and escapes what a reader could not see in it.
func readable(value json.RawMessage) []byte {
	if len(value) == 0 {
		return nil
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, value, "", "  ") // it is valid
	var out strings.Builder
	for _, r := range indented.String() {
		if r == '\n' || unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return []byte(out.String() + "\n")
}
