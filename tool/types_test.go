package tool_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/tool"
)

type day struct{ time.Time }

func (d *day) UnmarshalJSON(data []byte) (err error) {
	d.Time, err = time.Parse(`"2006-01-02"`, string(data))
	return err
}

type pair [2]int

func (pair) JSONSchema() json.RawMessage {
	return json.RawMessage(`{"type":"array","items":{"$ref":"#/$defs/small"},"$defs":{"small":{"type":"integer","maximum":9}}}`)
}

type ownTypes struct {
	Levels  []Level        `json:"levels,omitempty"`
	Maybe   *Level         `json:"maybe"`
	ByLevel map[Level]int  `json:"by_level,omitempty"`
	Pair    *pair          `json:"pair"`
	Day     *day           `json:"day"`
	Wait    *time.Duration `json:"wait" maximum:"1h" description:"How long."`
	Steps   []struct {
		At    time.Time     `json:"at,omitzero"`
		Pause time.Duration `json:"pause" default:"1000"`
	} `json:"steps,omitempty"`
}

func TestTypesThatDescribeThemselves(t *testing.T) {
	var logged bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	made := tool.Func(func(_ context.Context, in ownTypes) (string, error) {
		return fmt.Sprint("ran ", in.Wait, in.Steps), nil
	}, "", tool.Name("t"))
	if strings.Count(logged.String(), "\n") != 1 || !strings.Contains(logged.String(), "type=tool_test.day") {
		t.Errorf("logged %s", &logged)
	}
	for _, want := range []string{`"day":{"description":"A value of the type tool_test.day`, "How long. A duration such as 90s", "A time in RFC 3339 form"} {
		if !strings.Contains(string(made.InputSchema()), want) {
			t.Errorf("%s lacks %s", made.InputSchema(), want)
		}
	}
	m := managing(t, made)
	for args, want := range map[string]string{
		`{"maybe":null,"pair":[1,9],"by_level":{"low":1},"wait":"1.5s"}`: "ran 1.5s",
		`{"wait":2000000000,"steps":[{},{"pause":"2m"}]}`:                "ran 2s [{0001-01-01 00:00:00 +0000 UTC 1µs} {0001-01-01 00:00:00 +0000 UTC 2m0s}]",
		`{"levels":["low","bogus"]}`:                                     `levels[1]: must be one of ["low","high"]`,
		`{"maybe":"bogus"}`:                                              "maybe: must be one of",
		`{"by_level":{"bogus":1}}`:                                       `by_level: the key "bogus" must be one of ["low","high"]`,
		`{"pair":[1,10]}`:                                                "10",
		`{"wait":"2h"}`:                                                  "wait: must be at most 1h0m0s",
		`{"steps":[{"at":"2026-13-01"}]}`:                                "steps[0].at: must be a time in RFC 3339 form",
		`{"day":"soon"}`:                                                 `day: must be a time such as "2026-01-31"`,
	} {
		if got := call(t.Context(), t, m, "t", args); !strings.Contains(got.Text(), want) || got.IsError == strings.HasPrefix(want, "ran") || strings.Contains(got.Text(), "2006") {
			t.Errorf("%s: got %+v, want %s", args, got, want)
		}
	}
	for _, format := range []tool.Format{tool.OpenAIStrict, tool.AnthropicStrict, tool.Gemini} {
		if listed, err := m.ListTools(format); err != nil || !strings.Contains(string(listed[0]), "such as 90s") {
			t.Errorf("%s: got %s, %v", format, listed, err)
		}
	}
	if got := returning(struct{ L Level }{}, nil).OutputSchema(); strings.Contains(string(got), "enum") {
		t.Errorf("a zero value would break %s", got)
	}
}

type looseEnum string

func (looseEnum) Enum() []string { return []string{"a"} }

type looseSchema string

func (looseSchema) JSONSchema() map[string]any { return nil }

type protoEnum int32

func (e protoEnum) Enum() *protoEnum { return &e }

func TestMethodsThatAreNotUsedGetAWarning(t *testing.T) {
	var logged bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	type args struct {
		First, Second looseEnum
		Schema        looseSchema
		Proto         protoEnum
		Embedded      struct{ Level }
	}
	managing(t, tool.Func(func(context.Context, args) (string, error) { return "", nil }, "", tool.Name("t")))
	got := logged.String()
	if strings.Count(got, "\n") != 2 || !strings.Contains(got, "Enum() []looseEnum") || !strings.Contains(got, "type=tool_test.looseSchema") {
		t.Errorf("logged %s", got)
	}
}

func TestBigIntIsAnInteger(t *testing.T) {
	const huge = "123456789012345678901234567890"
	type args struct {
		N *big.Int
	}
	m := managing(t, tool.Func(func(_ context.Context, in args) (string, error) { return in.N.String(), nil }, "", tool.Name("t")))
	for value, want := range map[string]string{huge: huge, `"1"`: "must be an integer"} {
		if got := call(t.Context(), t, m, "t", `{"N":`+value+`}`); !strings.Contains(got.Text(), want) || got.IsError == (want == huge) {
			t.Errorf("%s: got %+v", value, got)
		}
	}
}
