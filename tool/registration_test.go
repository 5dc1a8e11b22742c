package tool_test

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/toolfab/toolfab/tool"
)

func appOf(name string, tools ...string) tool.App {
	var made []*tool.Tool
	for _, own := range tools {
		made = append(made, taking[none](tool.Name(own)))
	}
	return tool.NewApp(name, made...)
}

func TestAManagerFollowsAndReplacesApps(t *testing.T) {
	source := managing(t, appOf("", "x", "y").ListTools()...)
	m := withApps(t, appOf("a", "one"), tool.Wrap(source.App("b")), appOf("c", "one"))
	step := func(err error, want string) {
		t.Helper()
		if got := names(m.Tools()); err != nil || got != want {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
	m.Remove("b_x")
	step(source.Add(appOf("", "z").ListTools()...), "a_one b_y b_z c_one")
	step(m.ReplaceApp(appOf("a", "one", "two")), "a_one a_two b_y b_z c_one")
	if m.ReplaceApp(appOf("a", "bad name")) == nil {
		t.Error("a broken app was taken")
	}
	step(nil, "a_one a_two b_y b_z c_one")
	step(m.ReplaceApp(appOf("d", "one")), "a_one a_two b_y b_z c_one d_one")
	m.RemoveApp("b")
	step(source.Add(appOf("", "late").ListTools()...), "a_one a_two c_one d_one")
}

type watched struct {
	tool.App
	stopped chan none
}

func (w watched) Watch(func()) func() { return func() { close(w.stopped) } }

func TestADroppedManagerStopsWatching(t *testing.T) {
	app := watched{appOf("a", "one"), make(chan none)}
	withApps(t, app)
	for {
		runtime.GC()
		select {
		case <-app.stopped:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// restartable is the app of a process that can be told to die.
func restartable() tool.App {
	pid := func(context.Context, none) (string, error) { return strconv.Itoa(os.Getpid()), nil }
	die := func(context.Context, none) (string, error) { os.Exit(1); return "", nil }
	return tool.NewApp("p", tool.Func(pid, "", tool.Name("pid")), tool.Func(die, "", tool.Name("die")))
}

func TestAConnectionRestartsItsServer(t *testing.T) {
	connection, err := tool.Connect(t.Context(), tool.Server{Name: "p", Command: []string{os.Args[0]}, Env: []string{"TOOL_TEST_SERVER=restartable"}})
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	m := withApps(t, connection)
	first := call(t.Context(), t, m, "p_pid", "{}").Text()
	if result, err := m.Call(t.Context(), "p_die", nil); err == nil {
		t.Errorf("the call that was cut short gave %+v", result)
	}
	if second := call(t.Context(), t, m, "p_pid", "{}"); second.IsError || second.Text() == first {
		t.Errorf("got %+v after process %s died", second, first)
	}
}

func TestAConnectionIsOnlyToolsUnlessItRelays(t *testing.T) {
	url, stop := serve(Wiki{})
	defer stop()
	connection, err := tool.Connect(t.Context(), tool.Server{Name: "wiki", URL: url})
	check(err)
	defer connection.Close()
	client, leave := visit(connection)
	defer leave()
	if list, err := client.ListPrompts(t.Context(), nil); err != nil || len(list.Prompts) > 0 {
		t.Errorf("got %+v, %v", list, err)
	}
}
