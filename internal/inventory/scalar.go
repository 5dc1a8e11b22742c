package inventory

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/names"
)

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, at place) error {
	if n.Kind != yaml.ScalarNode {
		return d.errorf(at, "expected a single value but found %s: put quotes around text that starts with { or [, or has a colon", describe(n))
	}
	text := n.Value
	if !at.has("literal") {
		var err error
		if text, err = d.vars.expand(text, 0); err != nil {
			return d.errorf(at, "%v", err)
		}
		if text != n.Value {
			d.expanded[at.path] = true
		}
	}
	if at.has("path") {
		text = resolvePath(d.dir, text)
	}
	err := setScalar(v, text, at.field)
	switch {
	case err == nil:
		return nil
	case at.has("secret"):
		return d.errorf(at, "%v", err)
	}
	// The text as written, since a variable's value may be a secret.
	return d.errorf(at, "%.60q %v", n.Value, err)
}

func setScalar(v reflect.Value, text string, f field) error {
	switch v.Kind() {
	case reflect.String:
		if len(f.enum) > 0 && !slices.Contains(f.enum, text) {
			return fmt.Errorf("is not one of %s%s", strings.Join(f.enum, ", "), names.Hint(text, f.enum))
		}
		if text == "" && (f.has("filled") || f.has("kind")) {
			return errors.New("is empty: give it a value")
		}
		v.SetString(text)
	case reflect.Bool:
		i := slices.Index([]string{"true", "false", "yes", "no", "on", "off"}, strings.ToLower(text))
		if i < 0 {
			return errors.New("is neither true nor false")
		}
		v.SetBool(i%2 == 0)
	case reflect.Float64:
		x, ok := parseAmount(text)
		if !ok {
			return errors.New("is not a number of zero or more")
		}
		v.SetFloat(x)
	default:
		n, err := parseInt(v.Type(), text)
		if err != nil {
			return err
		}
		v.SetInt(n)
	}
	if f.has("positive") && v.IsZero() {
		return errors.New("must be more than zero")
	}
	return nil
}

func parseInt(t reflect.Type, text string) (int64, error) {
	switch {
	case isDuration(t):
		d, err := ParseDuration(text)
		return int64(d), err
	case isSize(t):
		return parseSize(text)
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, t.Bits())
	if err != nil || n < 0 {
		return 0, errors.New("is not a whole number of zero or more")
	}
	return n, nil
}

func parseAmount(text string) (float64, bool) {
	x, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
	return x, err == nil && x >= 0 && x < math.MaxInt64
}

// ParseDuration reads a time such as 500ms, 1h30m or 7d. A bare number is in
// seconds. Its error is the rest of a sentence that starts with the text.
func ParseDuration(text string) (time.Duration, error) {
	number, unit := text, time.Second
	if days, ok := strings.CutSuffix(text, "d"); ok {
		number, unit = days, 24*time.Hour
	}
	if x, ok := parseAmount(number); ok && x*float64(unit) < math.MaxInt64 {
		return time.Duration(x * float64(unit)), nil
	}
	if d, err := time.ParseDuration(strings.ReplaceAll(text, " ", "")); err == nil && d >= 0 {
		return d, nil
	}
	return 0, errors.New("is not a time such as 30s, 5m, 12h or 7d")
}

func parseSize(text string) (int64, error) {
	number := strings.TrimRight(strings.ToLower(text), "kmgib")
	units := map[string]float64{"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
	unit := units[strings.TrimPrefix(strings.ToLower(text), number)]
	if x, ok := parseAmount(number); ok && unit > 0 && x*unit < math.MaxInt {
		return int64(x * unit), nil
	}
	return 0, errors.New("is not a size such as 4096, 512KiB or 16MB")
}

func resolvePath(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if path == "" || filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path
	}
	return filepath.Join(dir, path)
}
