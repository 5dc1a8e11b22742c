package devices

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/scrapli/scrapligo/channel"
	"github.com/scrapli/scrapligo/driver/options"
	scrapli "github.com/scrapli/scrapligo/platform"
	"github.com/scrapli/scrapligo/util"

	"github.com/toolfab/toolfab/internal/inventory"
)

// pollEvery is how often scrapligo looks for output while a command runs. Its
// default, eight times as often, keeps a core busy when many devices are slow.
const pollEvery = 2 * time.Millisecond

// A session is a device's command line. One goroutine uses it at a time.
type session struct {
	to         inventory.SSH
	platform   *platform
	definition *scrapli.Platform
	link       *link
	channel    *channel.Channel
	timeout    time.Duration

	// Each pattern matches only at the end of the output, since any line may look like a prompt.
	levels    map[string]*regexp.Regexp
	anyPrompt *regexp.Regexp
	// home is the last line of the prompt between calls, and ownPrompt matches it in any mode.
	home      string
	ownPrompt *regexp.Regexp
	// prompt is the latest, or is empty if the device is in an unknown state.
	prompt string
}

func newSession(sh *shell, to inventory.SSH, p *platform, timeout time.Duration) (*session, error) {
	s := &session{to: to, platform: p, timeout: timeout, link: &link{shell: sh, ended: make(chan struct{}), meter: unasked()}}
	var err error
	if s.definition, err = scrapli.NewPlatform(p.definition, to.Hostname, options.WithCustomTransport(s.link), options.WithReadDelay(pollEvery)); err != nil {
		return nil, err
	}
	driver, err := s.definition.GetNetworkDriver()
	if err != nil {
		return nil, err
	}
	s.channel, s.levels = driver.Channel, map[string]*regexp.Regexp{}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(s.definition.PrivilegeLevels)) {
		pattern := s.definition.PrivilegeLevels[name].Pattern
		if name == "configuration" && p.configPrompt != "" {
			pattern = p.configPrompt
		} else if !slices.Contains([]string{"linux", "exec", "privilege-exec", "configuration"}, name) {
			continue // a shell's prompt is any line that ends in % or $
		}
		pattern = atEnd(pattern)
		s.levels[name], all = regexp.MustCompile(pattern), append(all, "(?:"+pattern+")")
	}
	s.anyPrompt = regexp.MustCompile(strings.Join(all, "|"))
	return s, s.channel.Open()
}

// atEnd makes a pattern for the end of a line into one for the end of the text.
func atEnd(pattern string) string {
	if !strings.HasSuffix(pattern, `\$`) {
		pattern = strings.TrimSuffix(pattern, "$")
	}
	return strings.TrimSuffix(strings.TrimSuffix(pattern, `\s?`), `\s*`) + ` *\z`
}

// close ends the connection, and waits for its reader.
func (s *session) close() {
	s.link.Close()
	<-s.link.ended
}

// reusable reports whether the next caller would find the device as this one did.
func (s *session) reusable() bool {
	return s.link.IsAlive() && s.prompt != "" && lastLine(s.prompt) == s.home
}

func (s *session) at(level string) bool {
	return s.levels[level] != nil && s.levels[level].MatchString(s.prompt)
}

// workingLevel is the one in which commands run.
func (s *session) workingLevel() string {
	if s.levels["privilege-exec"] != nil {
		return "privilege-exec"
	}
	return s.definition.DefaultDesiredPrivilegeLevel
}

// login waits for the first prompt, gains privileges and turns paging off.
func (s *session) login(ctx context.Context) error {
	if _, err := s.exchange(ctx, func(context.Context) error { return nil }, s.anyPrompt); err != nil {
		return err
	}
	var path []string
	for name := s.workingLevel(); !s.at(name); name = s.definition.PrivilegeLevels[name].PreviousPriv {
		if name == "" {
			return fmt.Errorf("its prompt %q is not that of %s: check its platform", s.prompt, s.to.Platform)
		}
		path = append(path, name)
	}
	for _, name := range slices.Backward(path) {
		if err := s.escalate(ctx, name); err != nil {
			return err
		}
	}
	for _, step := range s.definition.NetworkOnOpen {
		if command, ok := step["command"].(string); ok {
			if _, err := s.send(ctx, command, s.anyPrompt); err != nil {
				return err
			}
		}
	}
	s.settle()
	return nil
}

// escalate goes up to a level. With no enable secret it stays where it is, as show commands work there.
func (s *session) escalate(ctx context.Context, name string) error {
	const tries = 3 // that a device allows before it gives its prompt back
	level := s.definition.PrivilegeLevels[name]
	asks := regexp.MustCompile(`(?i)password: *\z`)
	if _, err := s.send(ctx, level.Escalate, s.anyPrompt, asks); err != nil {
		return err
	}
	asked := asks.MatchString(s.prompt)
	for try := 0; asks.MatchString(s.prompt) && try < tries; try++ {
		if try > 0 && s.to.EnableSecret != "" {
			break
		}
		answer := func(context.Context) error { return s.channel.WriteAndReturn([]byte(s.to.EnableSecret), true) }
		if _, err := s.exchange(ctx, answer, s.anyPrompt, asks); err != nil {
			return err
		}
	}
	switch {
	case s.at(name), level.EscalateAuth && s.to.EnableSecret == "" && s.at(level.PreviousPriv):
		return nil
	case level.EscalateAuth && asked:
		return errors.New("it refused the enable secret: check it under connection_options")
	}
	return fmt.Errorf("%q was rejected: check its platform and the user's rights", level.Escalate)
}

// settle takes the present prompt to be the one between calls.
func (s *session) settle() {
	if line := lastLine(s.prompt); line != s.home {
		s.home = line
		s.ownPrompt = regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(line[:len(line)-1]) + `(?:\(.*\))?[>#$] *\z`)
	}
}

// probe asks for a prompt, to learn before anything is sent whether a connection that lay idle still works.
func (s *session) probe(ctx context.Context) error {
	const quick = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, quick)
	defer cancel()
	_, err := s.send(ctx, "", s.anyPrompt)
	if err == nil && lastLine(s.prompt) != s.home {
		return errors.New("the prompt has changed")
	}
	return err
}

// send types a line, and returns what the device prints before one of the prompts.
func (s *session) send(ctx context.Context, line string, prompts ...*regexp.Regexp) (string, error) {
	output, err := s.exchange(ctx, func(ctx context.Context) error {
		if _, err := s.channel.ReadAll(); err != nil { // what it printed unasked
			return err
		}
		if err := s.channel.Write([]byte(line), false); err != nil {
			return err
		}
		if _, err := s.channel.ReadUntilFuzzy(ctx, []byte(strings.TrimSpace(line))); err != nil {
			return err
		}
		return s.channel.WriteReturn()
	}, prompts...)
	_, output, _ = strings.Cut(output, "\n") // the rest of the echo
	return strings.Trim(output, "\n"), err
}

// exchange writes, and reads up to a prompt. After an error the connection is closed.
func (s *session) exchange(ctx context.Context, write func(context.Context) error, prompts ...*regexp.Regexp) (string, error) {
	const promptSize = 500
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("no prompt came within %v (devices.prompt_timeout)", s.timeout))
	defer cancel()
	defer context.AfterFunc(ctx, func() { s.link.Close() })() // a write may block
	s.prompt = ""
	var read []byte
	err := write(ctx)
	if err == nil {
		read, err = s.channel.ReadUntilAnyPrompt(ctx, prompts)
	}
	if err != nil {
		return "", s.explain(ctx)
	}
	if slices.Contains(read, '\x1b') { // scrapligo misses a sequence that two packets share
		read = util.StripANSI(read)
	}
	text := strings.ToValidUTF8(string(read), "\uFFFD")
	start, tail := strings.LastIndexByte(text, '\n')+1, max(0, len(text)-promptSize)
	if match := s.anyPrompt.FindStringIndex(text[tail:]); match != nil {
		start = min(start, tail+match[0]) // some prompts take two lines
	}
	s.prompt = strings.TrimSpace(text[start:])
	return withoutContext(text[:start]), nil
}

func (s *session) explain(ctx context.Context) error {
	s.close()
	if ctx.Err() == nil {
		return s.link.failure()
	}
	if question := s.link.question(); question != "" {
		return fmt.Errorf("%w: it stopped at %q", context.Cause(ctx), question)
	}
	return context.Cause(ctx)
}

// withoutContext drops the [edit] line that Junos and VyOS put above a prompt.
func withoutContext(output string) string {
	output = strings.TrimRight(output, "\n")
	if line := lastLine(output); strings.HasSuffix(line, "]") && (strings.HasPrefix(line, "[edit") || strings.Contains(line, "}[edit")) {
		return strings.TrimSuffix(output, line)
	}
	return output
}

func lastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

// run sends a command, and returns its output or the device's reason to reject it.
func (s *session) run(ctx context.Context, command string) (string, error) {
	output, err := s.send(ctx, command, s.ownPrompt)
	if err != nil {
		return "", fmt.Errorf("%q: %w", command, err)
	}
	// A rejection is short, and comes first. A log may well quote one.
	if lines := strings.SplitN(output, "\n", 7); len(lines) < 7 {
		if reason := s.rejection(strings.Join(lines[:min(3, len(lines))], "\n")); reason != "" {
			return "", fmt.Errorf("%q was rejected: %s", command, reason)
		}
	}
	return output, nil
}

// rejection returns the line of some output that says that the device refused, or "".
func (s *session) rejection(output string) string {
	for line := range strings.Lines(output) {
		if line = strings.TrimSpace(line); util.StringContainsAny(line, s.definition.FailedWhenContains) || complains(strings.ToLower(line)) {
			return line
		}
	}
	return ""
}

// complains knows the refusals that scrapligo's definitions lack. On IOS and its
// kin a % also starts warnings, notes and log messages.
func complains(line string) bool {
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
	}
	if first, _, _ := strings.Cut(line, " "); starts("%") && !strings.Contains(line, "warning") && strings.Count(first, "-") < 2 {
		return util.StringContainsAny(line, []string{
			"invalid", "error", "fail", "bad ", "cannot", "can't", "must ", "not allowed", "not supported", "not found",
			"overlaps", "malformed", "inconsistent", "unknown", "denied", "incomplete", "ambiguous", "no such", "no matched",
		})
	}
	return starts("error:", "bad mask", "command rejected", "command authorization failed", "missing argument", "invalid value", "commit failed")
}
