// Package mywebapp is an app: two tools on top of an HTTP API.
package mywebapp

import (
	"context"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/tool"
)

// WebApp gets its base URL, credential and HTTP methods from app.API.
type WebApp struct{ app.API }

// Name prefixes the tools in a manager, and names the service in a gateway.
func (*WebApp) Name() string { return "mywebapp" }

// ListTools exposes get_item and create_item, which are named after the methods.
func (w *WebApp) ListTools() []*tool.Tool {
	return []*tool.Tool{
		tool.Func(w.GetItem, "Fetches a specific item by its ID.", tool.ReadOnly()),
		tool.Func(w.CreateItem, "Creates a new item.", tool.Tags("write"), tool.Not(tool.Destructive())),
	}
}

// Item is what both tools return.
type Item struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

// GetItemArgs are the arguments of get_item.
type GetItemArgs struct {
	ItemID string `json:"item_id" description:"The item's ID, such as 1."`
}

// GetItem fetches an item.
func (w *WebApp) GetItem(ctx context.Context, in GetItemArgs) (item Item, err error) {
	err = w.Get(ctx, "/items/{id}", &item, app.Param("id", in.ItemID))
	return item, err
}

// CreateItemArgs are the arguments of create_item.
type CreateItemArgs struct {
	Name        string `json:"name" minLength:"1" maxLength:"80"`
	Description string `json:"description"`
}

// CreateItem creates an item.
func (w *WebApp) CreateItem(ctx context.Context, in CreateItemArgs) (item Item, err error) {
	err = w.Post(ctx, "/items", &item, app.JSON(in))
	return item, err
}
