package service

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// HostError is the member of a host's result that says why the host failed.
const HostError = "error"

// ByHost makes the result of a tool of a [Devices] service. Its structured
// content has an object for each host, in the order of their names:
//
//	{"R1": {"show clock": "12:00"}, "R2": {"error": "connection refused"}}
//
// If any host has a [HostError], the result is a tool error whose first text
// names those hosts. The structured content is whole either way.
func ByHost(results map[string]rawjson.Object) *Reply {
	value := make(rawjson.Object, 0, len(results))
	for _, name := range slices.Sorted(maps.Keys(results)) {
		value = append(value, rawjson.Member{Name: name, Value: results[name].JSON()})
	}
	return namingFailures(value.JSON(), results)
}

// HostFailed is the result of a host that has nothing to show but its failure.
func HostFailed(cause string) rawjson.Object {
	return rawjson.Object{{Name: HostError, Value: rawjson.Quote(cause)}}
}

func namingFailures(value json.RawMessage, results map[string]rawjson.Object) *Reply {
	var causes []string
	failed, count := map[string][]string{}, 0
	for _, name := range slices.Sorted(maps.Keys(results)) {
		if cause := results[name].Text(HostError); cause != "" {
			if failed[cause] == nil {
				causes = append(causes, cause)
			}
			failed[cause] = append(failed[cause], name)
			count++
		}
	}
	reply := Structured(value)
	if count == 0 {
		return reply
	}
	var summary strings.Builder
	fmt.Fprintf(&summary, "%d of %d hosts failed:", count, len(results))
	for _, cause := range causes {
		fmt.Fprintf(&summary, "\n%s: %s", strings.Join(failed[cause], ", "), cause)
	}
	first, _ := rawjson.Elements(Text(summary.String()).Result.Get("content"))
	second, _ := rawjson.Elements(reply.Result.Get("content"))
	reply.Result = reply.Result.With("content", rawjson.Array(first[0], second[0])).With("isError", json.RawMessage("true"))
	return reply
}

// A HostShare is what became of the part of a call that was meant for some hosts.
type HostShare struct {
	Hosts []string
	// Reply is their worker's. If there is none, Err says why, and should name the worker.
	Reply *Reply
	Err   error
}

// MergeHosts makes one result, as [ByHost] does, of the shares of a call. Every
// host of every share is in it: one that its share says nothing of has failed,
// with the share's error or text. If all shares refused the call, the first
// refusal is the result.
//
// A tool may answer with a list of names instead, as get_nornir_hosts does. The
// merged value is then the list of the hosts that did not fail.
func MergeHosts(shares []HostShare) *Reply {
	results, listed, refusals := map[string]rawjson.Object{}, false, 0
	for _, share := range shares {
		var value json.RawMessage
		cause := "its worker gave no result for it"
		if share.Reply == nil {
			cause = share.Err.Error()
		} else if value = share.Reply.Result.Get("structuredContent"); value == nil && share.Reply.Text() != "" {
			cause = share.Reply.Text()
		}
		if share.Reply != nil && share.Reply.Refusal != "" {
			refusals++
		}
		for _, name := range share.Hosts {
			results[name] = HostFailed(cause)
		}
		listed = readShare(value, share.Hosts, results) || listed
	}
	if refusals > 0 && refusals == len(shares) {
		return shares[0].Reply
	}
	if listed {
		return ListHosts(results)
	}
	return ByHost(results)
}

// readShare puts what a value says of some hosts into results, and reports whether it was a list.
func readShare(value json.RawMessage, hosts []string, results map[string]rawjson.Object) (listed bool) {
	var list []string
	if listed = json.Unmarshal(value, &list) == nil; listed {
		for _, name := range list {
			if slices.Contains(hosts, name) {
				results[name] = rawjson.Object{}
			}
		}
		return true
	}
	byHost, _ := rawjson.Parse(value)
	for _, name := range hosts {
		if result, err := rawjson.Parse(byHost.Get(name)); err == nil {
			results[name] = result
		}
	}
	return false
}

// ListHosts is [ByHost] with a sorted list of names as its value: those that did not fail.
func ListHosts(results map[string]rawjson.Object) *Reply {
	list := []string{}
	for _, name := range slices.Sorted(maps.Keys(results)) {
		if results[name].Get(HostError) == nil {
			list = append(list, name)
		}
	}
	return namingFailures(rawjson.Marshal(list), results)
}
