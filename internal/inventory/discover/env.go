package discover

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
)

// An Env is the machine as discovery sees it.
type Env struct {
	// OS is a value of GOOS, Home the user's folder and Dir the project's.
	OS, Home, Dir string
	// Lookup reads an environment variable.
	Lookup func(name string) (value string, ok bool)
	// File gives the text of ${file:PATH}, which no editor knows. It may be nil.
	File func(path string) (string, error)
	// Ask gets the value of a VS Code ${input:id} from a person. It may be nil.
	Ask func(prompt string, secret bool) (string, error)
}

// System is the [Env] of this process, with nobody to ask.
func System() Env {
	home, _ := os.UserHomeDir() // without one, only the project's files are found
	dir, _ := os.Getwd()
	return Env{OS: runtime.GOOS, Home: home, Dir: dir, Lookup: os.LookupEnv}
}

func (e Env) get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// under joins a path, or returns "" if its folder is unknown.
func under(folder string, parts ...string) string {
	if folder == "" {
		return ""
	}
	return filepath.Join(append([]string{folder}, parts...)...)
}

func (e Env) byOS(linux, mac, windows string) string {
	switch e.OS {
	case "darwin":
		return mac
	case "windows":
		return windows
	}
	return linux
}

func (e Env) xdg() string { return cmp.Or(e.get("XDG_CONFIG_HOME"), under(e.Home, ".config")) }

func (e Env) appData() string { return cmp.Or(e.get("APPDATA"), under(e.Home, "AppData", "Roaming")) }

func (e Env) programData() string { return cmp.Or(e.get("ProgramData"), `C:\ProgramData`) }

// settings is the folder where desktop applications store their settings.
func (e Env) settings() string {
	return e.byOS(e.xdg(), under(e.Home, "Library", "Application Support"), e.appData())
}

// upwards lists the project folder and its parents, nearest first. It stops
// short of the home folder, and with toRepoRoot at the one that holds .git.
func (e Env) upwards(toRepoRoot bool) []string {
	var dirs []string
	for dir := e.Dir; dir != "" && (dir != e.Home || dirs == nil); dir = filepath.Dir(dir) {
		dirs = append(dirs, dir)
		if dir == filepath.Dir(dir) || dir == e.Home || toRepoRoot && exists(filepath.Join(dir, ".git")) {
			break
		}
	}
	return dirs
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
