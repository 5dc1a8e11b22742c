package inventory

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

// API holds the keys of the services that are made from an API's description.
type API struct {
	// OpenAPI is the document, as a file or a URL.
	OpenAPI       string `yaml:"openapi" inv:"kind,path"`
	BaseURL       string `yaml:"base_url" inv:"filled"`
	OutputSchemas bool   `yaml:"output_schemas"`
	// Validate, if false, leaves it to the API to judge arguments.
	Validate *bool `yaml:"validate"`
	// Omit names the parameters and body properties that become no argument.
	Omit []string `yaml:"omit" inv:"filled"`

	// GraphQL is the endpoint. With no Schema it is asked for one.
	GraphQL string `yaml:"graphql" inv:"kind"`
	Schema  string `yaml:"schema" inv:"path,filled"`
	// Operations are files, folders or patterns.
	Operations []string `yaml:"operations" inv:"path,filled"`
	// Mutations and Depth shape the tools that are made when there are no Operations.
	Mutations bool `yaml:"mutations"`
	Depth     int  `yaml:"depth" inv:"positive"`
	// Scalars has a JSON type or a JSON Schema for each custom scalar.
	Scalars map[string]json.RawMessage `yaml:"scalars"`

	Include Filter `yaml:"include" inv:"filled"`
	Exclude Filter `yaml:"exclude"`
	// Names renames tools.
	Names map[string]string `yaml:"names" inv:"filled"`

	// Stamp changes with the files, so that a reload reads them again.
	Stamp string `yaml:"-"`
}

// Validates reports whether arguments are held to their schema.
func (a *API) Validates() bool { return a.Validate == nil || *a.Validate }

// A Filter picks operations by lists of patterns.
type Filter struct {
	Names   []string `yaml:"names" inv:"filled"`
	Tags    []string `yaml:"tags" inv:"filled"`
	Paths   []string `yaml:"paths" inv:"filled"`
	Methods []string `yaml:"methods" inv:"filled"`
}

// Wants reports whether an operation matches each list of Include and no list
// of Exclude. The operation's own values stand where a filter has patterns.
func (a *API) Wants(operation Filter) bool {
	include, exclude := a.Include.lists(), a.Exclude.lists()
	for i, values := range operation.lists() {
		matches := func(patterns []string) bool {
			return slices.ContainsFunc(values, func(value string) bool { return names.MatchAny(patterns, value) })
		}
		if include[i] != nil && !matches(include[i]) || matches(exclude[i]) {
			return false
		}
	}
	return true
}

func (f Filter) lists() [4][]string { return [4][]string{f.Names, f.Tags, f.Paths, f.Methods} }

func (f *Filter) check() error {
	for i, method := range f.Methods {
		f.Methods[i] = strings.ToUpper(method)
		if !slices.Contains(strings.Fields("GET HEAD OPTIONS POST PUT PATCH DELETE QUERY TRACE"), f.Methods[i]) {
			return fault("methods", "%q is no HTTP method", method)
		}
	}
	return nil
}

// OperationFiles lists the files that Operations name now.
func (a *API) OperationFiles() ([]string, error) {
	var files []string
	for _, pattern := range a.Operations {
		found := []string{pattern}
		if info, err := os.Stat(pattern); err != nil {
			found, _ = filepath.Glob(pattern)
		} else if info.IsDir() {
			found = graphQLFiles(pattern)
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("operations: there is no GraphQL file at %s", pattern)
		}
		files = append(files, found...)
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

func graphQLFiles(dir string) (files []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if extension := filepath.Ext(entry.Name()); extension == ".graphql" || extension == ".gql" {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

func (a *API) stamp() {
	files, _ := a.OperationFiles() // the service reports what is missing
	a.Stamp = textfile.Stamp(append(files, a.OpenAPI, a.Schema)...)
}

func (a *API) checkAPI() error {
	for from, to := range a.Names {
		if to != validName(to) || len(to) > 64 {
			return fault("names", "the new name of %q must be up to 64 letters, digits, - and _", from)
		}
	}
	const deepest = 10
	if a.Depth > deepest {
		return fault("depth", "is at most %d: write operations for deeper selections", deepest)
	}
	if a.Operations != nil && (a.Mutations || a.Depth > 0) {
		return fault("operations", "makes a tool of each operation as it is written, so remove mutations and depth")
	}
	for _, f := range []Filter{a.Include, a.Exclude} {
		if a.GraphQL != "" && len(f.Paths)+len(f.Methods) > 0 {
			return fault("graphql", "has neither paths nor methods: filter by names, or by the tags query and mutation")
		}
	}
	for key, address := range map[string]string{"openapi": a.OpenAPI, "schema": a.Schema} {
		if err := checkURL(key, address); err != nil && strings.Contains(address, "://") {
			return err
		}
	}
	if u, err := url.Parse(a.BaseURL); err == nil && u.User != nil {
		return fault("base_url", "holds a password: move it to auth")
	}
	if u, err := url.Parse(a.GraphQL); err == nil && u.User != nil {
		return fault("graphql", "holds a password: move it to auth")
	}
	if err := checkURL("base_url", a.BaseURL); err != nil {
		return err
	}
	return checkURL("graphql", a.GraphQL)
}
