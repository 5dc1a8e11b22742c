package secret

import (
	"encoding/json"
	"testing"
)

func TestJSON(t *testing.T) {
	for value, want := range map[string]string{
		`{"apiKey":{"a":1},"key":"k","n":9007199254740993}`:  `{"apiKey":"***","key":"k","n":9007199254740993}`,
		`[{"dsn":"pg://u:p@db/x?k=v"},"DB_PASSWORD=p",null]`: `[{"dsn":"pg://***@db/x?***"},"DB_PASSWORD=***",null]`,
		`{"body":"{\"a\":{\"password\":\"p\"}}"}`:            `{"body":"{\"a\":{\"password\":\"***\"}}"}`,
		`["--token","t","-v","--name","n"]`:                  `["--token","***","-v","--name","n"]`,
		`"go --token t -n 1 --api-key='k k' PASS=p ok"`:      `"go --token *** -n 1 --api-key=*** PASS=*** ok"`,
		`"send {'secret': 's', 'a': 1}"`:                     `"send {'secret': ***, 'a': 1}"`,
		`"{ \"a\": 1 }"`:                                     `"{ \"a\": 1 }"`,
		`"https://u:p?q@h/"`:                                 `"https://***"`,
		`{"a":1,"a":2}`:                                      `"***"`,
	} {
		if got := JSON([]byte(value)); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(` {"token":[1], "a":["x://y@z"]} `))
	f.Fuzz(func(t *testing.T, value []byte) {
		if got := JSON(value); !json.Valid(got) {
			t.Errorf("%s became %s", value, got)
		}
	})
}
