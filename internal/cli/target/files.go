package target

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

type fileKind int

const (
	unknownFile fileKind = iota
	configFile
	inventoryFile
	pythonFile
	scriptFile
	goFile
)

func kindOf(path string) fileKind {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json", ".jsonc":
		return configFile
	case ".yaml", ".yml":
		return inventoryFile
	case ".py":
		return pythonFile
	case ".js", ".mjs", ".cjs":
		return scriptFile
	case ".go":
		return goFile
	}
	return unknownFile
}

func (t *Target) addFile(spec string) error {
	info, err := os.Stat(spec)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("file not found: %s", spec)
	} else if err != nil {
		return err
	}
	path, err := filepath.Abs(spec)
	if err != nil {
		return err
	}
	var command func(path string) (proc.Command, error)
	switch kind := kindOf(path); {
	case info.IsDir():
		if sources, _ := fs.Glob(os.DirFS(path), "*.go"); len(sources) == 0 {
			return fmt.Errorf("%s is a folder with no Go package: name a file in it", spec)
		}
		command = func(path string) (proc.Command, error) { return t.goCommand(path, ".") }
	case kind == configFile:
		return t.addConfig(spec, path)
	case kind == inventoryFile:
		command = t.inventoryCommand
	case kind == pythonFile:
		command = pythonCommand
	case kind == scriptFile:
		command = nodeCommand
	case kind == goFile:
		command = func(path string) (proc.Command, error) { return t.goCommand(filepath.Dir(path), path) }
	default:
		return fmt.Errorf("%s is no .json, .yaml, .py, .js or .go file: to run a program, use --command", spec)
	}
	e := Endpoint{label: spec}
	if !info.IsDir() && kindOf(path) != inventoryFile { // an inventory reloads by itself
		e.stamp = info.ModTime().UTC().String()
	}
	t.addProgram(path, e, func() (proc.Command, error) { return command(path) })
	return nil
}

func (t *Target) addConfig(spec, path string) error {
	entries, warnings, err := discover.ReadFile(t.options.Env, path)
	if errors.Is(err, discover.ErrNoServers) {
		return fmt.Errorf("%s is not an MCPConfig file: it has no mcpServers key. If it is a FastMCP server config, start the server first, then query it:\n\n"+
			"  fastmcp run %[1]s\n  toolfab list http://localhost:8000/mcp", spec)
	} else if err != nil {
		return err
	}
	for _, warning := range warnings {
		t.options.Warnf("%s", warning)
	}
	if len(entries) == 0 {
		return fmt.Errorf("%s has no usable server under mcpServers", spec)
	}
	if t.options.hasCredentials() {
		t.options.Warnf("--auth and --header are not sent to the servers of a config file: give each entry its own headers")
	}
	for _, entry := range entries {
		t.addEntry(entry, "", t.applyToAll)
	}
	t.id = path
	return nil
}

func nodeCommand(path string) (proc.Command, error) {
	if _, err := exec.LookPath("node"); err != nil {
		return proc.Command{}, errors.New("a JavaScript file needs node on the PATH: install Node.js")
	}
	return proc.Command{Path: "node", Args: []string{path}}, nil
}

func pythonCommand(path string) (proc.Command, error) {
	args := []string{"run", path, "--no-banner"}
	if _, err := exec.LookPath("fastmcp"); err == nil {
		return proc.Command{Path: "fastmcp", Args: args}, nil
	}
	if _, err := exec.LookPath("uvx"); err == nil {
		return proc.Command{Path: "uvx", Args: append([]string{"fastmcp"}, args...)}, nil
	}
	return proc.Command{}, errors.New("a Python file needs fastmcp or uvx on the PATH: run `pip install fastmcp`, or install uv")
}
