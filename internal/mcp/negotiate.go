package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// probeTimeout is how long a silent server delays the older handshake.
const probeTimeout = 1500 * time.Millisecond

var errProbeKilled = errors.New("the server did not survive its first message")

func (c *Client) negotiate(ctx context.Context) error {
	switch fixed := c.config.Protocol; {
	case fixed == Stateless:
		return c.adopt(c.discover(ctx))
	case fixed != "" && !HasSessions(fixed):
		return fmt.Errorf("unknown protocol %q: use one of %v", fixed, Versions())
	case fixed != "" || c.config.SSE || c.config.noProbe:
		return c.initialize(ctx)
	}
	err := c.probe(ctx)
	if err != nil && c.Err() != nil && c.config.Command != nil {
		return errors.Join(errProbeKilled, err)
	}
	return err
}

// probe tries the stateless era, and the handshake on any other answer or on
// silence. The probe stays open meanwhile, as the server may be a slow starter.
func (c *Client) probe(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var info *ServerInfo
	var err error
	probed := make(chan struct{})
	if !c.spawn(func() { defer close(probed); info, err = c.discover(ctx) }) {
		return c.Err()
	}
	select {
	case <-probed:
		if err == nil || conclusive(err) {
			return c.adopt(info, err)
		}
		return c.initialize(ctx)
	case <-time.After(probeTimeout):
	}
	handshakeErr := c.initialize(ctx)
	if handshakeErr == nil {
		return nil
	}
	select {
	case <-probed:
		if err == nil {
			return c.adopt(info, nil)
		}
	case <-time.After(probeTimeout):
	}
	return handshakeErr
}

// conclusive reports whether the handshake would fail just as the probe did.
func conclusive(err error) bool {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.NeedsSignIn() || status.Busy() || status.Code/100 == 3
	}
	if rpc, ok := errors.AsType[*service.Error](err); ok {
		return rpc.Code == service.CodeUnavailable
	}
	return !errors.Is(err, errNotStateless)
}

var errNotStateless = errors.New("the server does not speak MCP " + Stateless)

func (c *Client) discover(ctx context.Context) (*ServerInfo, error) {
	ask := func() (rawjson.Object, error) {
		return c.roundTrip(ctx, &exchange{method: Discover, stateless: true, capabilities: c.config.Capabilities})
	}
	result, err := ask()
	if rpc, ok := errors.AsType[*service.Error](err); ok && rpc.Code == service.CodeUnsupportedVersion {
		if data, _ := rawjson.Parse(rpc.Data); listsStateless(data.Get("supported")) {
			result, err = ask()
		}
	}
	if err != nil {
		return nil, err
	}
	if !listsStateless(result.Get("supportedVersions")) {
		return nil, errNotStateless
	}
	return &ServerInfo{
		Protocol:     Stateless,
		Capabilities: result.Object("capabilities"),
		Server:       result.Object("_meta").Object(MetaServerInfo),
		Instructions: result.Text("instructions"),
	}, nil
}

func listsStateless(versions json.RawMessage) bool {
	var list []string
	return json.Unmarshal(versions, &list) == nil && slices.Contains(list, Stateless)
}

func (c *Client) adopt(info *ServerInfo, err error) error {
	if err != nil {
		return err
	}
	c.info.Store(info)
	if c.config.Changed != nil {
		c.watchLists()
	}
	return nil
}

// offer tries older revisions in turn on a server that refuses one, though it should name its own.
func (c *Client) offer(ctx context.Context) (result rawjson.Object, err error) {
	revisions := Versions()[1:]
	if c.config.Protocol != "" {
		revisions = []string{c.config.Protocol}
	}
	for _, revision := range revisions {
		result, err = c.roundTrip(ctx, &exchange{method: Initialize, params: rawjson.Object{
			{Name: "protocolVersion", Value: rawjson.Quote(revision)},
			{Name: "capabilities", Value: c.config.Capabilities},
			{Name: "clientInfo", Value: c.identity},
		}})
		if c.Err() != nil || !refusesRevision(err) {
			break
		}
	}
	return result, err
}

func refusesRevision(err error) bool {
	var text string
	if status, ok := errors.AsType[*StatusError](err); ok && !conclusive(err) {
		text = status.Detail
	} else if rpc, ok := errors.AsType[*service.Error](err); ok {
		if rpc.Code == service.CodeUnsupportedVersion || rpc.Code == service.CodeInvalidParams {
			return true
		}
		text = rpc.Message
	}
	text = strings.ToLower(text)
	return strings.Contains(text, "version") || strings.Contains(text, "revision")
}

func (c *Client) initialize(ctx context.Context) error {
	result, err := c.offer(ctx)
	if err != nil {
		return err
	}
	revision := result.Text("protocolVersion")
	if !HasSessions(revision) && revision != "2024-10-07" {
		return fmt.Errorf("the server speaks MCP %q, and Toolfab only %v", revision, Versions())
	}
	c.info.Store(&ServerInfo{
		Protocol:     revision,
		Capabilities: result.Object("capabilities"),
		Server:       result.Object("serverInfo"),
		Instructions: result.Text("instructions"),
	})
	c.calls.notified()
	return c.transport.send(ctx, &Message{Method: Initialized}, nil)
}
