package discover

import (
	"strings"
	"testing"
)

func TestSecretsAreMaskedAndSettingsStay(t *testing.T) {
	const random = "a1B2c3D4e5F6g7H8i9J0k1"
	for line, want := range map[string]string{
		"npx|-y|@scope/server@1.2|--port|80|/srv/my docs":      "npx -y @scope/server@1.2 --port 80 /srv/my docs",
		"x|--api-key|two words|--token=t|--no-auth|--fast":     "x --api-key *** --token=*** --no-auth --fast",
		"docker|-e|DB_PASSWORD=a b|-e|TOKEN|-e|MODE=ro":        "docker -e DB_PASSWORD=*** -e TOKEN -e MODE=ro",
		"x|--header|X-Id: 7|-H|Authorization:Bearer ${T}":      "x --header X-Id:*** -H Authorization:Bearer ${T}",
		"x|--token|${env:T}|--key|${T:-fallback}":              "x --token ${env:T} --key ***",
		`x|--config|{"apiKey":"k","region":"eu"}`:              `x --config {"apiKey":"***","region":"eu"}`,
		"sh|-c|TOKEN=t exec x --secret s":                      "sh -c TOKEN=***",
		"sh|-c|exec x --secret s ghp_" + random:                "sh -c exec x --secret *** ***",
		"x|--db=postgres://ann:pw@db/app?sslmode=off":          "x --db=postgres://***@db/app?sslmode=off",
		"x|Server=db;Password=p/w;Pooling=true":                "x Server=db;Password=***;Pooling=true",
		"https://h/mcp?team=7&exaApiKey=a/b&key=k&u=" + random: "https://h/mcp?team=7&exaApiKey=***&key=***&u=***",
		"https://h/s/" + random + "/mcp":                       "https://h/s/***/mcp",
	} {
		if got := Masked(strings.Split(line, "|")...); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func FuzzMasked(f *testing.F) {
	f.Add("https://a:b@h/x?y=z", "{ a=b")
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "hunter2"
		if got := Masked(before, "--token="+secret, after); strings.Count(got, secret) > strings.Count(before+" "+after, secret) {
			t.Errorf("got %q", got)
		}
	})
}
