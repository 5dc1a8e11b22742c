package mcpdoor

import (
	"context"
	"encoding/json"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// admit checks what a stateless request must carry, and reads it.
func (x *exchange) admit() *service.Error {
	revision := x.meta.Text(mcp.MetaVersion)
	x.caller = usingClient(x.caller, clientName(x.meta.Object(mcp.MetaClientInfo)))
	x.capabilities, x.logLevel = x.meta.Get(mcp.MetaCapabilities), x.meta.Text(mcp.MetaLogLevel)
	switch {
	case revision == "":
		return service.Errorf(service.CodeInvalidParams, "_meta needs %s, unless the client begins with initialize", mcp.MetaVersion)
	case x.header != nil && !x.headerIs(mcp.HeaderVersion, revision):
		return mismatch(mcp.HeaderVersion)
	case revision != mcp.Stateless:
		return unsupported(revision)
	case !rawjson.IsObject(x.capabilities):
		return service.Errorf(service.CodeInvalidParams, "_meta needs %s", mcp.MetaCapabilities)
	case x.logLevel != "" && mcp.Severity(x.logLevel) < 0:
		return service.Errorf(service.CodeInvalidParams, "unknown log level %.40q", x.logLevel)
	case x.header != nil && !x.headerIs(mcp.HeaderMethod, x.Method):
		return mismatch(mcp.HeaderMethod)
	}
	if name, has := mcp.Subject(x.Message); has && x.header != nil && !x.headerIs(mcp.HeaderName, name) {
		return mismatch(mcp.HeaderName)
	}
	return nil
}

func (x *exchange) headerIs(name, want string) bool {
	values := x.header[name]
	if len(values) != 1 {
		return false
	}
	got, ok := values[0], true
	if name == mcp.HeaderName {
		got, ok = mcp.DecodeHeader(got)
	}
	return ok && got == want
}

func mismatch(header string) *service.Error {
	return service.Errorf(service.CodeHeaderMismatch, "the %s header is missing or disagrees with the body", header)
}

func unsupported(revision string) *service.Error {
	err := service.Errorf(service.CodeUnsupportedVersion, "protocol version %.40q is not supported here", revision)
	err.Data = rawjson.Object{
		{Name: "supported", Value: rawjson.Marshal(mcp.Versions())},
		{Name: "requested", Value: rawjson.Quote(revision)},
	}.JSON()
	return err
}

func (d *Door) answerStateless(ctx context.Context, x *exchange) mcp.Message {
	var result rawjson.Object
	var err error
	switch x.Method {
	case mcp.Discover:
		result = x.cacheable(d.describe(x).With("supportedVersions", rawjson.Marshal(mcp.Versions())))
	case mcp.Listen:
		result, err = d.listen(ctx, x)
	case mcp.GetTask, mcp.UpdateTask, mcp.CancelTask:
		result, err = d.task(ctx, x)
	default:
		result, err = d.dispatch(ctx, x)
	}
	if err == nil {
		return mcp.Message{ID: x.ID, Body: d.addServerMeta(result)}
	}
	rpc := service.AsError(err)
	switch rpc.Code {
	case mcp.CodeResourceNotFound:
		rpc.Code = service.CodeInvalidParams
	case mcp.CodeURLElicitation:
		rpc.Code = service.CodeInternal
	}
	return mcp.Message{ID: x.ID, Error: rpc}
}

// addServerMeta adds what every stateless result carries.
func (d *Door) addServerMeta(result rawjson.Object) rawjson.Object {
	signed := append(make(rawjson.Object, 0, len(result)+2), result...)
	if result.Get("resultType") == nil {
		signed = append(signed, rawjson.Member{Name: "resultType", Value: json.RawMessage(`"complete"`)})
	}
	if result.Get("_meta") == nil {
		return append(signed, rawjson.Member{Name: "_meta", Value: d.serverMeta})
	}
	return signed.With("_meta", result.Object("_meta").With(mcp.MetaServerInfo, d.identity).JSON())
}

// cacheable passes on a service's own caching hints, except that nothing which was
// shown to a user who signed in may be shared.
func (x *exchange) cacheable(result rawjson.Object) rawjson.Object {
	if ttl := result.Get("ttlMs"); ttl == nil || ttl[0] < '0' || ttl[0] > '9' {
		result = result.With("ttlMs", json.RawMessage("0"))
	}
	if x.caller.User != "" || result.Get("cacheScope") == nil {
		result = result.With("cacheScope", json.RawMessage(`"private"`))
	}
	return result
}
