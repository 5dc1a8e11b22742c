package results

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

// PreviewSchema describes the structured content that stands for a kept result.
const PreviewSchema = `{"type":"object","description":"In place of a result too large to return: read it with read_result.","required":["handle","preview"]}`

// maxPreview is enough to show a result's form.
const maxPreview = 2000

// A preview is that structured content. Some hosts show a model nothing else.
type preview struct {
	Handle  string    `json:"handle"`
	Size    int       `json:"size"`
	Expires time.Time `json:"expires"`
	Note    string    `json:"note"`
	Preview string    `json:"preview"`
}

// Keep stores a result, and returns its beginning and a handle.
func (s *Store) Keep(ctx context.Context, req *service.Request, result *service.Reply, limit int) (*service.Reply, error) {
	c, data := req.Call, result.Result.JSON()
	l := label{version, ownerOf(req.Caller), req.Service, req.Name, limit, time.Now().Add(s.settings().Expire).UTC(), nil}
	handle := newHandle(c.ID, l.Owner, data)
	text := textOf(result)
	expires, err := s.put(ctx, handle, l, data, text)
	if err != nil {
		c.Outcome = service.Withheld
		return service.Failure("The call ran, but its result is over the limit of %d bytes and could not be kept: %v. Ask for less.", limit, err), nil
	}
	p := preview{Handle: handle, Size: len(text), Expires: expires.Truncate(time.Second), Note: "Only the start is shown. Read more with " + toolName + "."}
	if len(data) > 3*len(text) {
		p.Note += " Set raw for what is not text."
	}
	return fit(limit, min(len(text), maxPreview), 0, func(size int) *service.Reply {
		p.Preview = text[:runeStart(text, size)]
		return p.reply(result.Failed())
	}), nil
}

func (p preview) reply(failed bool) *service.Reply {
	reply := service.Text(fmt.Sprintf("The result (%d bytes) is kept under the handle %s. %s\n\n%s", p.Size, p.Handle, p.Note, p.Preview))
	reply.Result = reply.Result.With("structuredContent", rawjson.Marshal(p)).
		With("_meta", rawjson.Object{{Name: publish.MetaStandIn, Value: rawjson.Quote(p.Handle)}}.JSON())
	if failed {
		reply.Result = reply.Result.With("isError", json.RawMessage("true"))
	}
	return reply
}

// fit returns a reply made from at most size bytes of text, and from fewer if it
// would pass the limit, but never from fewer than least. Escapes make the size
// of a reply hard to foresee.
func fit(limit, size, least int, build func(size int) *service.Reply) *service.Reply {
	for {
		reply := build(size)
		actual := reply.Result.Size()
		if actual <= limit || size <= least {
			return reply
		}
		size = max(least, min(size-size/16-1, int(float64(size)*float64(limit)/float64(actual))))
	}
}
