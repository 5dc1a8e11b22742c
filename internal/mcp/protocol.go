// Package mcp is the Model Context Protocol: the wire format, which the gateway
// also uses, and the [Client] of commands and upstreams. The client speaks both
// eras over stdio, Streamable HTTP and the older SSE. Payloads stay as bytes.
package mcp

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/version"
)

// The latest revision of each era.
const (
	// Stateless requests stand alone: each carries its version and capabilities.
	Stateless = "2026-07-28"
	// Session requests follow an initialize handshake.
	Session = "2025-11-25"
)

// Versions lists the revisions that Toolfab speaks, newest first.
func Versions() []string {
	return []string{Stateless, Session, "2025-06-18", "2025-03-26", "2024-11-05"}
}

// HasSessions reports whether a revision is a known one of the session era.
func HasSessions(revision string) bool { return slices.Contains(Versions()[1:], revision) }

// The protocol's own keys in _meta.
const (
	MetaVersion      = "io.modelcontextprotocol/protocolVersion"
	MetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	MetaClientInfo   = "io.modelcontextprotocol/clientInfo"
	MetaServerInfo   = "io.modelcontextprotocol/serverInfo"
	MetaLogLevel     = "io.modelcontextprotocol/logLevel"
	MetaSubscription = "io.modelcontextprotocol/subscriptionId"
	MetaProgress     = "progressToken"
)

// MetaNames is a list of globs in a list request to a gateway. The result then
// has that key too, and holds what matches one of them, whether listed or not.
const MetaNames = "toolfab/names"

// ListHops asks a gateway for the [service.Hop]s behind its lists, as the member hops.
const ListHops = "toolfab/hops"

// Methods that stay between the two ends of a connection.
const (
	Initialize    = "initialize"
	Discover      = "server/discover"
	Ping          = "ping"
	Listen        = "subscriptions/listen"
	SetLevel      = "logging/setLevel"
	Unsubscribe   = "resources/unsubscribe"
	ListTools     = "tools/list"
	ListPrompts   = "prompts/list"
	ListResources = "resources/list"
	ListTemplates = "resources/templates/list"

	Initialized      = "notifications/initialized"
	Cancelled        = "notifications/cancelled"
	ToolsChanged     = "notifications/tools/list_changed"
	PromptsChanged   = "notifications/prompts/list_changed"
	ResourcesChanged = "notifications/resources/list_changed"
)

// Error codes of the session era that the stateless one forbids.
const (
	CodeResourceNotFound = -32002
	CodeURLElicitation   = -32042
)

const product = "toolfab"

// Implementation is how Toolfab names itself to a peer.
func Implementation() json.RawMessage {
	return rawjson.Object{
		{Name: "name", Value: rawjson.Quote(product)},
		{Name: "version", Value: rawjson.Quote(version.String())},
	}.JSON()
}

// Severity ranks a log level from 0 for debug, or is -1 for an unknown one.
func Severity(level string) int {
	return slices.Index([]string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}, level)
}

// AppsCapability is the member of a client's capabilities which says that it
// shows the pages of MCP Apps.
const AppsCapability = `"extensions":{"io.modelcontextprotocol/ui":{"mimeTypes":["text/html;profile=mcp-app"]}}`
