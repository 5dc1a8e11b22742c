package inventory_test

import (
	"testing"

	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestFaultsInEachKindOfService(t *testing.T) {
	const url = "'http://127.0.0.1'"
	for entry, want := range map[string]string{
		`{tasks: {t: {}}}`:                                                    `"run" is missing`,
		`{tasks: {t: {run: []}}}`:                                             "is empty",
		`{tasks: {t: {run: "ls -l"}}}`:                                        "list",
		`{tasks: {"a b": {run: [ls]}}}`:                                       `change "a b" to "a_b"`,
		`{tasks: {t: {run: ["{p}"], args: {p: {}}}}}`:                         "fixed program",
		`{tasks: {t: {run: [ls, "{pth}"], args: {path: {}}}}}`:                "{pth} is not in args",
		`{tasks: {t: {run: [ls], stdin: "{x}"}}}`:                             "stdin: {x} is not in args",
		`{tasks: {t: {run: [ls], args: [a]}}}`:                                "a JSON Schema for each",
		`{tasks: {t: {run: [ls], args: {a: string}}}}`:                        "such as {type: string}",
		`{tasks: {t: {run: [ls], args: {a: {items: {patern: x}}}}}}`:          `"patern" is no keyword`,
		`{tasks: {t: {run: [ls], args: {a: {pattern: "("}}}}}`:                "invalid schema",
		`{tasks: {t: {run: [ls], allow_dash: a}}}`:                            "allow_dash",
		`{tasks: {t: {run: [ls]}}, auth: {secret: hunter2}}`:                  "speak HTTP",
		`{openapi: a.yaml, mutations: true}`:                                  "goes with graphql",
		`{openapi: a.yaml, base_url: example.com}`:                            "must be a URL",
		`{openapi: a.yaml, base_url: "http://a:hunter2@127.0.0.1"}`:           "move it to auth",
		`{openapi: "ftp://127.0.0.1/a"}`:                                      "must be a URL",
		`{openapi: a.yaml, include: {tags: []}}`:                              "is empty",
		`{openapi: a.yaml, include: {methods: GOT}}`:                          "no HTTP method",
		`{openapi: a.yaml, names: {a: b.c}}`:                                  "new name",
		`{openapi: a.yaml, auth: {type: login}}`:                              "only to MCP servers",
		`{graphql: schema.graphql}`:                                           "must be a URL",
		`{graphql: ` + url + `, depth: 11}`:                                   "at most 10",
		`{graphql: ` + url + `, include: {paths: /a}}`:                        "neither paths nor methods",
		`{url: ` + url + `, base_url: ` + url + `}`:                           "goes with openapi",
		`{url: ` + url + `, auth: {secret: ""}}`:                              "is empty",
		`{url: ` + url + `, auth: {header: X-Key}}`:                           "secret: is missing",
		`{url: ` + url + `, auth: {type: api_key, secret: hunter2}}`:          "where the key goes",
		`{url: ` + url + `, auth: {client_id: a, secret: hunter2}}`:           "token_url",
		`{url: ` + url + `, auth: {type: login, secret: hunter2}}`:            "takes neither",
		`{url: ` + url + `, auth: {header: a, query: b, secret: hunter2}}`:    "one place",
		`{url: ` + url + `, auth: {header: a, username: b, secret: hunter2}}`: "keep one",
		`{url: ` + url + `, auth: {type: oauth}, isolation: shared}`:          "cannot be shared",
		`{url: ` + url + `, auth: {type: oauth, secret: s}}`:                  "client_id",
		`{url: ` + url + `, auth: {type: oauth, per_user: true}}`:             "their own account already",
		`{url: ` + url + `, auth: {type: oauth, params: {state: x}}}`:         "cannot set state",
		`{url: ` + url + `, auth: {per_user: true, env: KEY}}`:                "env is for a program",
		`{command: x, auth: {per_user: true, env: "A=B"}}`:                    "name of a variable",
		`{url: ` + url + `, auth: {per_user: true}, isolation: shared}`:       "cannot be shared",
	} {
		_, err := st.Load(t, t.TempDir(), entry)
		if err == nil {
			t.Errorf("%s loads", entry)
			continue
		}
		st.Contains(t, err.Error(), "inventory.yaml:2", want, "!hunter2")
	}
}

func TestSecretsOfServicesAreMasked(t *testing.T) {
	inv, err := st.Load(t, t.TempDir(), "{openapi: a.yaml, auth: {secret: hunter2, schemes: {a: {client_id: me, secret: hunter2}}}}")
	if err != nil {
		t.Fatal(err)
	}
	st.Contains(t, inv.Masked(), `"client_id":"me"`, "!hunter2")
}
