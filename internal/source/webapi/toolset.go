package webapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// A Tool is an operation of an API. It must hold nothing of the document, or
// the document's memory would stay in use.
type Tool struct {
	*service.Tool
	// Call gets arguments that match the input schema.
	Call func(ctx context.Context, args rawjson.Object) *service.Reply
	// NullIsAbsent lists the arguments that have no way to carry a null.
	NullIsAbsent []string
}

func (t Tool) handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	args, _ := rawjson.Parse(req.Args) // the preparer wrote them
	reply := t.Call(credential.For(withTrace(ctx, req.Meta), req.Caller), args)
	if reply.Failed() && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return reply, nil
}

// preparer returns what checks the tool's arguments. It compiles the schema on
// first use, as most tools are never called.
func (t Tool) preparer(log *slog.Logger) func(json.RawMessage) (json.RawMessage, error) {
	compile := sync.OnceValues(func() (*schema.Schema, schema.Outline) {
		input, err := schema.Compile(t.InputSchema())
		if err != nil {
			log.Warn("the schema cannot be checked, so only the API judges this tool's arguments", "tool", t.Name, "error", err)
		}
		return input, schema.NewOutline(t.InputSchema())
	})
	return func(raw json.RawMessage) (json.RawMessage, error) {
		input, outline := compile()
		if rawjson.IsNull(raw) {
			raw = json.RawMessage("{}")
		}
		args, err := rawjson.Parse(outline.PlainIntegers(bytes.TrimSpace(raw)))
		if err != nil {
			return nil, errors.New("they must be a JSON object, with each name once")
		}
		raw = slices.DeleteFunc(args, func(m rawjson.Member) bool { return rawjson.IsNull(m.Value) && slices.Contains(t.NullIsAbsent, m.Name) }).JSON()
		if input != nil {
			err = input.Validate(raw)
		}
		return raw, err
	}
}

// A Toolset gathers the outcome of one attempt at loading.
type Toolset struct {
	Config
	Instructions string

	tools   schema.Toolbox
	skips   []skip
	renamed []string
	size    int // of the definitions
	read    int // of the documents
	fetched int
}

type skip struct{ operation, reason string }

// LeaveOut notes an operation that cannot be a tool.
func (s *Toolset) LeaveOut(operation string, reason error) {
	s.skips = append(s.skips, skip{operation, reason.Error()})
}

// Rename returns the name that the inventory gives to an operation, which goes
// by any of the aliases, or else its own.
func (s *Toolset) Rename(own string, aliases ...string) string {
	for _, alias := range append(aliases, own) {
		if name, ok := s.Spec.Names[alias]; ok {
			s.renamed = append(s.renamed, alias)
			return name
		}
	}
	return own
}

// Add adds a tool. An error means that a limit is reached, and ends the load.
func (s *Toolset) Add(t Tool) error {
	if s.tools.Has(t.Name) {
		s.LeaveOut(t.Name, errors.New("another operation has the same name: rename one"))
		return nil
	}
	if len(s.tools.Tools()) == s.Limits.Tools {
		return fmt.Errorf("there are more than %d operations (limits.tools): choose some with include", s.Limits.Tools)
	}
	if s.size += t.Def.Size(); s.size > int(s.Limits.Document) {
		return fmt.Errorf("the tools' definitions grow past %d bytes (limits.document): choose some with include", s.Limits.Document)
	}
	s.tools.Add(schema.Tool{Tool: t.Tool, Handle: t.handle, Prepare: t.preparer(s.Log)})
	return nil
}

// checkFilled refuses a set in which every operation was skipped.
func (s *Toolset) checkFilled() error {
	if len(s.tools.Tools()) == 0 && len(s.skips) > 0 {
		return fmt.Errorf("no operation can be a tool; %s: %s", s.skips[0].operation, s.skips[0].reason)
	}
	return nil
}

func (s *Toolset) report(failure error) {
	const shownOnFailure = 10 // a missing base_url costs every operation alike
	for i, skip := range s.skips {
		if failure == nil || i < shownOnFailure {
			s.Log.Warn("operation skipped", "operation", skip.operation, "reason", skip.reason)
		}
	}
	if failure != nil {
		s.Log.Warn("service failed, and will be tried again", "error", failure)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Spec.Names)) {
		if !slices.Contains(s.renamed, name) {
			s.Log.Warn("names has an entry for no operation", "name", name)
		}
	}
	if len(s.tools.Tools()) == 0 {
		s.Log.Warn("the service has no tools: the API has no operations, or include and exclude leave none")
		return
	}
	s.Log.Info("API loaded", "tools", len(s.tools.Tools()), "skipped", len(s.skips), "bytes", s.size)
}
