// Command formats exports real tools in every format, and checks the result
// against each API's rules.
//
//	go run ./bench/formats FILE
//
// FILE is a JSON object from server name to a list of MCP tool definitions,
// such as the tools of LiveMCPBench. The command fails on any breach.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/modelrules"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: formats FILE, where FILE maps server names to lists of MCP tools")
	}
	tools, err := readTools(args[0])
	if err != nil {
		return err
	}
	var breaches []error
	fmt.Printf("%-24s %6s %7s %13s  %s\n", "format", "tools", "strict", "strict alone", "rules")
	for _, name := range modelapi.Names() {
		f, err := modelapi.Named(name)
		if err != nil {
			return err
		}
		// All in one request, where names may clash, and then each in its own.
		definitions := f.Export(tools)
		together, err := modelrules.Check(name, definitions)
		alone := 0
		for i := range tools {
			strict, breach := modelrules.Check(name, f.Export(tools[i:i+1]))
			alone, err = alone+strict, errors.Join(err, breach)
		}
		verdict := "met"
		if err != nil {
			verdict, breaches = "BROKEN", append(breaches, err)
		}
		fmt.Printf("%-24s %6d %7d %13d  %s\n", name, len(definitions), together, alone, verdict)
	}
	return errors.Join(breaches...)
}

func readTools(path string) (tools []*service.Tool, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var servers map[string][]json.RawMessage
	if err := json.Unmarshal(data, &servers); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, server := range slices.Sorted(maps.Keys(servers)) {
		for _, raw := range servers[server] {
			t, err := service.ParseTool(raw)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", path, server, err)
			}
			tools = append(tools, t)
		}
	}
	if len(tools) == 0 {
		return nil, fmt.Errorf("%s has no tools", path)
	}
	return tools, nil
}
