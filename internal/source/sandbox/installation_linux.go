package sandbox

import (
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/proc"
)

// addSystem offers the system's programs and libraries. Of /etc it takes only
// what they need, since the rest holds other programs' secrets.
func (v *view) addSystem() {
	for _, path := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"} {
		v.offer(path)
	}
	for pattern := range strings.FieldsSeq(`alternatives ld.so.* passwd group nsswitch.conf hosts services protocols localtime timezone
		os-release mime.types locale.alias fonts python3* java* perl ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates
		pki/ca-trust pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf crypto-policies`) {
		paths, _ := filepath.Glob("/etc/" + pattern) // the patterns are valid
		for _, path := range paths {
			v.offer(path)
		}
	}
	for _, variable := range proc.NetworkEnv(nil) { // the files of a company's own authorities
		if _, value, _ := strings.Cut(variable, "="); filepath.IsAbs(value) {
			v.offer(value)
		}
	}
}

// addProgram offers a program's installation, and its interpreter's. The error
// says why a part was withheld, which does no harm if a listed folder has that part.
func (v *view) addProgram(path string, env []string, depth int) (withheld error) {
	const deepest = 4
	if path == "" || depth > deepest {
		return nil
	}
	r, withheld := v.reach(path)
	if withheld == nil {
		for _, l := range r.links {
			if info, err := os.Stat(l.Path); err == nil && !info.IsDir() {
				v.addInstallation(l.Path)
			}
		}
		v.addInstallation(r.end)
	}
	switch words := interpreter(r.end); {
	case len(words) == 0:
	case filepath.Base(words[0]) == "env":
		if i := slices.IndexFunc(words, func(word string) bool { return !strings.ContainsAny(word, "/=") && word[0] != '-' }); i >= 0 {
			return cmp.Or(withheld, v.addProgram(onPath(words[i], env), env, depth+1))
		}
	case withheld == nil && !withinAny(r.end, v.untrusted): // else a sandbox could name any file as the interpreter
		return v.addProgram(words[0], env, depth+1)
	}
	return withheld
}

// addScript offers the file that an interpreter is told to run.
func (v *view) addScript(dir, argument string) {
	if !slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".sh"}, filepath.Ext(argument)) {
		return
	}
	if !filepath.IsAbs(argument) {
		argument = filepath.Join(dir, argument)
	}
	if r, err := v.reach(argument); err == nil {
		v.addInstallation(r.end)
	}
}

func (v *view) addInstallation(file string) {
	dir := filepath.Dir(file)
	prefix := filepath.Dir(dir)
	has := func(name string) bool {
		_, err := os.Stat(filepath.Join(prefix, name))
		return err == nil
	}
	switch project, _, isPackage := strings.Cut(file, "/node_modules/"); {
	case isPackage:
		v.offer(project + "/node_modules")
	case filepath.Base(dir) != "bin" && filepath.Base(dir) != "shims":
		if info, err := os.Lstat(file); err == nil && info.Mode().IsRegular() {
			v.offer(file)
		}
	case has("conda-meta") && !withinAny(prefix, v.untrusted):
		v.offer(prefix)
	default: // not the whole prefix, which may be a home folder or a project
		for _, name := range []string{"bin", "lib", "lib64", "libexec", "pyvenv.cfg", "shims", "versions", "version", "pyenv.d"} {
			v.offer(filepath.Join(prefix, name))
		}
	}
}

// interpreter returns the words of a script's #! line.
func interpreter(path string) []string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 256)) // what cannot be read names no interpreter
	line, _, _ := strings.Cut(string(start), "\n")
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(rest)
	}
	return nil
}

func onPath(name string, env []string) string {
	for _, dir := range filepath.SplitList(getenv(env, "PATH")) {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return filepath.Join(dir, name)
		}
	}
	return ""
}
