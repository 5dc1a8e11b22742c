package mcp

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// visits lists the pages that a session-era error wants the user to open before
// the request is made again.
func visits(err error) (pages []rawjson.Object) {
	rpc, ok := errors.AsType[*service.Error](err)
	if !ok || rpc.Code != CodeURLElicitation {
		return nil
	}
	data, _ := rawjson.Parse(rpc.Data)
	elicitations, _ := rawjson.Elements(data.Get("elicitations"))
	for _, raw := range elicitations {
		if page, _ := rawjson.Parse(raw); page.Text("mode") == "url" {
			pages = append(pages, page.Without("elicitationId"))
		}
	}
	return pages
}

// WithVisits adds to a [CodeURLElicitation] error the addresses in its data,
// which a person would not see. Any other error stays as it is.
func WithVisits(err error) error {
	for _, page := range visits(err) {
		err = fmt.Errorf("%w\nOpen %s (%s), then try again", err, page.Text("url"), page.Text("message"))
	}
	return err
}

// BridgeVisits turns a [CodeURLElicitation] error into the questions that the
// stateless era has in its place. It stays an error for a caller who cannot
// open pages, or has just declined to.
func BridgeVisits(req *service.Request, err error) (*service.Reply, error) {
	pages := visits(err)
	if pages == nil {
		return nil, err
	}
	reply := &service.Reply{Questions: map[string]service.Question{}}
	for i, page := range pages {
		key, q := "visit"+strconv.Itoa(i+1), service.Question{Method: service.Elicit, Params: page.JSON()}
		declined := req.Answers.Get(key) != nil && req.Answers.Object(key).Text("action") != "accept"
		if declined || q.Needs(req.Capabilities) != nil {
			return nil, WithVisits(err)
		}
		reply.Questions[key] = q
	}
	return reply, nil
}
