package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
)

// An upstream is an MCP server of both eras that costs almost nothing: it
// finds what it needs by searching bytes, and its results are made once.
type upstream struct {
	list    []byte
	reports sync.Map // by megabytes
}

const (
	complete  = `"resultType":"complete"`
	cacheable = complete + `,"ttlMs":0,"cacheScope":"public"`
)

func newUpstream(tools int) *upstream {
	list := []byte(`{"tools":[{"name":"echo","description":"Returns its text.","inputSchema":{"type":"object","properties":{"text":{"type":"string"}}}},` +
		`{"name":"report","description":"Returns many records.","inputSchema":{"type":"object","properties":{"megabytes":{"type":"integer"}}}}`)
	for i := range tools - 2 {
		list = fmt.Appendf(list, `,{"name":"get_item_%d","description":"Fetches the items of collection %d that match a query, newest first.",`+
			`"inputSchema":{"type":"object","properties":{"query":{"type":"string","description":"Words to look for."},`+
			`"limit":{"type":"integer","description":"How many to return.","default":20}},"required":["query"]}}`, i, i)
	}
	return &upstream{list: append(list, "],"+cacheable+"}"...)}
}

func recordsIn(megabytes int) int { return megabytes * 10_000 }

func (u *upstream) report(megabytes int) []byte {
	if made, ok := u.reports.Load(megabytes); ok {
		return made.([]byte)
	}
	result := []byte(`{"content":[{"type":"text","text":"see the records"}],"structuredContent":{"records":[`)
	for i := range recordsIn(megabytes) {
		result = fmt.Appendf(result, `{"port":%d,"name":"GigabitEthernet0/%06d","up":true,"load":0.25,"tags":["edge","access","lab"]},`, 100_000+i, i)
	}
	result = append(result[:len(result)-1], "]},"+complete+"}"...)
	u.reports.Store(megabytes, result)
	return result
}

// after returns the JSON scalar that follows a key's first use.
func after(message []byte, key string) []byte {
	_, rest, _ := bytes.Cut(message, []byte(`"`+key+`":`))
	return bytes.TrimSpace(rest[:max(0, bytes.IndexAny(rest, ",}"))])
}

// answer returns the pieces of a response, or none for a notification.
func (u *upstream) answer(request []byte) [][]byte {
	id, result := after(request, "id"), []byte("{}")
	if len(id) == 0 {
		return nil
	}
	switch string(after(request, "method")) {
	case `"initialize"`:
		result = fmt.Appendf(nil, `{"protocolVersion":%s,"capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}`, after(request, "protocolVersion"))
	case `"server/discover"`:
		result = []byte(`{"supportedVersions":["2026-07-28","2025-11-25"],"capabilities":{"tools":{}},` + cacheable + "}")
	case `"tools/list"`:
		result = u.list
	case `"tools/call"`:
		if megabytes, err := strconv.Atoi(string(after(request, "megabytes"))); err == nil {
			result = u.report(megabytes)
		} else {
			result = fmt.Appendf(nil, `{"content":[{"type":"text","text":%s}],%s}`, after(request, "text"), complete)
		}
	}
	return [][]byte{fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":`, id), result, []byte("}\n")}
}

func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := io.ReadAll(r.Body)
	pieces := u.answer(request)
	switch {
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case pieces == nil:
		w.WriteHeader(http.StatusAccepted)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(pieces[0])+len(pieces[1])+len(pieces[2])))
		for _, piece := range pieces {
			_, _ = w.Write(piece) // the client checks what arrives
		}
	}
}

func (u *upstream) serveStdio() error {
	in, out := bufio.NewReader(os.Stdin), bufio.NewWriter(os.Stdout)
	for {
		request, err := in.ReadBytes('\n')
		if err != nil {
			return out.Flush()
		}
		for _, piece := range u.answer(request) {
			_, _ = out.Write(piece) // Flush reports it
		}
		if in.Buffered() == 0 {
			if err := out.Flush(); err != nil {
				return err
			}
		}
	}
}
