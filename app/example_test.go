package app_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/tool"
)

func ExampleAPI() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println(r.RequestURI, r.Header.Get("X-Api-Key"))
		fmt.Fprint(w, `{"name": "Teapot"}`)
	}))
	defer server.Close()

	api := app.API{BaseURL: server.URL, Integration: app.APIKey{Key: app.Secret{Value: "demo"}, Header: "X-Api-Key"}}
	var item struct{ Name string }
	if err := api.Get(context.Background(), "/items/{id}", &item, app.Param("id", "a/1"), app.Query("lang", "en")); err != nil {
		fmt.Println(err)
	}
	fmt.Println(item.Name)
	// Output:
	// /items/a%2F1?lang=en demo
	// Teapot
}

func ExampleGraphQL() {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data": {"item": {"name": "Teapot"}}, "errors": [{"message": "no price", "path": ["item", "price"]}]}`)
	}))
	defer server.Close()

	shop := app.GraphQL{API: app.API{BaseURL: server.URL}}
	var data struct{ Item struct{ Name string } }
	err := shop.Query(context.Background(), `query($id: ID!) { item(id: $id) { name price } }`, map[string]string{"id": "1"}, &data)
	fmt.Println(data.Item.Name)
	fmt.Println(err)
	// Output:
	// Teapot
	// GraphQL: no price (at item.price)
}

func ExampleSecret() {
	key := app.Secret{Name: "SHOP_KEY", Store: new(app.MemoryStore), PerUser: true}
	sales := tool.WithCaller(context.Background(), tool.Caller{User: "sales"})
	support := tool.WithCaller(context.Background(), tool.Caller{User: "support"})
	if err := key.Set(sales, "k1"); err != nil {
		log.Fatal(err)
	}
	fmt.Println(key.Get(sales))
	_, err := key.Get(support)
	fmt.Println(err)
	// Output:
	// k1 <nil>
	// the credential SHOP_KEY is missing for user "support": put it in the app's store
}

func ExampleAPI_UserSecrets() {
	api := app.API{Integration: app.APIKey{Key: app.Secret{Name: "SHOP_KEY", PerUser: true}}}
	for _, secret := range api.UserSecrets() {
		fmt.Println("each user sets", secret.Name)
	}
	// Output: each user sets SHOP_KEY
}

func ExampleErrOutcomeUnknown() {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler) // the order arrives, and the connection drops
	}))
	defer server.Close()

	api := app.API{BaseURL: server.URL}
	err := api.Post(context.Background(), "/orders", nil, app.JSON(map[string]string{"item": "teapot"}))
	if errors.Is(err, app.ErrOutcomeUnknown) {
		fmt.Println("look for the order before placing it again")
	}
	// Output: look for the order before placing it again
}
