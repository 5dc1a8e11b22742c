//go:build interop

package interop

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolfab/toolfab/server"
	"github.com/toolfab/toolfab/tool"
)

// As for the gateway, the reference server supplies the tools that the scenarios call.
func TestServerConformanceOfPackageServer(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	for _, revision := range []string{"2025-11-25", "2026-07-28"} {
		reference, err := tool.Connect(t.Context(), tool.Server{Name: "reference", Command: []string{"everything-server"}, Protocol: revision, Relay: true})
		if err != nil {
			t.Fatal(err)
		}
		defer reference.Close()
		s, err := server.New(server.Options{}, reference)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		mux.Handle("/"+revision, s)
	}
	web := httptest.NewServer(mux)
	defer web.Close()
	defer web.CloseClientConnections()
	conform(t, web.URL)
}

func TestOneToolServerIsAboutAsSmallAsTheSDKs(t *testing.T) {
	t.Parallel() // it links while other checks wait
	dir := t.TempDir()
	run(t, ".", "go", "build", "-o", dir, "../examples/compare/...")
	size := func(name string) float64 {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		return float64(info.Size())
	}
	own, official := size("toolfab"), size("sdk")
	t.Logf("%.1f MB against %.1f MB: %.2f times", own/1e6, official/1e6, own/official)
	if own > 1.25*official {
		t.Error("that is more than 1.25 times")
	}
}
