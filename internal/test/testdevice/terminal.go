package testdevice

import (
	"io"
	"slices"
	"strings"
	"time"
)

type mode int

const (
	unprivileged mode = iota
	askingSecret
	privileged
	configuring // each line takes effect at once
	staging     // lines wait for a commit
	hung
)

// A terminal is one session on a device.
type terminal struct {
	*Device
	line      io.ReadWriter
	mode      mode
	section   bool
	candidate []string
	session   string // the command that opened the latest named one
}

func (t *terminal) print(text string) bool {
	_, err := io.WriteString(t.line, strings.ReplaceAll(text, "\n", "\r\n"))
	return err == nil
}

func (t *terminal) run() {
	if t.Enable == "" {
		t.mode = privileged
	}
	t.print("A simulated device\n" + t.prompt())
	var typed string
	for buffer := make([]byte, 4096); ; {
		n, err := t.line.Read(buffer)
		if err != nil {
			return
		}
		for piece := range strings.Lines(string(buffer[:n])) {
			if t.mode != askingSecret && t.mode != hung {
				t.print(piece)
			}
			if typed += piece; strings.HasSuffix(typed, "\n") && t.mode != hung {
				output := t.answer(strings.TrimSpace(typed))
				if typed = ""; output != "" {
					t.print(output + "\n")
				}
				t.print(t.prompt())
			}
		}
	}
}

func (t *terminal) prompt() string {
	section := ""
	if t.section {
		section = "-if"
	}
	switch {
	case t.mode == hung:
		return ""
	case t.mode == askingSecret:
		return "Password: "
	case t.Platform == Juniper && t.mode == staging:
		return "\n[edit]\n" + User + "@" + t.Name + "# "
	case t.Platform == Juniper:
		return "\n{master:0}\n" + User + "@" + t.Name + "> "
	case t.mode == staging:
		return t.Name + "(config-s-toolfa" + section + ")#"
	case t.mode == configuring:
		return t.Name + "(config" + section + ")#"
	case t.mode == unprivileged:
		return t.Name + ">"
	}
	return t.Name + "#"
}

func (t *terminal) rejection() string {
	return map[string]string{
		Cisco:   "        ^\n% Invalid input detected at '^' marker.\n",
		Arista:  "% Invalid input",
		Juniper: "        ^\nsyntax error.",
	}[t.Platform]
}

func (t *terminal) answer(line string) string {
	if t.mode == askingSecret {
		if t.mode = unprivileged; line != t.Enable {
			return "\n% Access denied"
		}
		t.mode = privileged
		return "\n"
	}
	if line == "" || strings.HasPrefix(line, "terminal ") || strings.HasPrefix(line, "set cli ") {
		return ""
	}
	t.mu.Lock()
	t.received = append(t.received, line)
	t.mu.Unlock()
	if output, ok := t.Outputs[line]; ok {
		return output
	}
	switch {
	case line == "show hang":
		t.mode = hung
	case t.mode == configuring || t.mode == staging:
		return t.configure(line)
	case line == "enable" && t.mode == unprivileged:
		t.mode = askingSecret
	case line == "configure terminal" && t.mode == privileged:
		t.mode = configuring
	case line == "configure private" && t.Platform == Juniper:
		t.mode = staging
	case strings.HasPrefix(line, "configure session ") && t.Platform == Arista:
		t.mode, t.session = staging, line
		t.mu.Lock()
		t.sessions[line] = true
		t.mu.Unlock()
	default:
		return t.show(line)
	}
	return ""
}

func (t *terminal) show(line string) string {
	time.Sleep(t.Delay)
	switch line {
	case "show hostname":
		return "Hostname: " + t.Name
	case "show running-config":
		return t.Running()
	case "show flood":
		for t.print(strings.Repeat("and so on\n", 3000)) {
			continue
		}
	}
	return t.rejection()
}

func (t *terminal) configure(line string) string {
	switch {
	case strings.Contains(line, "bad"):
		return t.rejection()
	case line == "show | compare", line == "show session-config diffs":
		return "+ " + strings.Join(t.candidate, "\n+ ")
	case line == "commit":
		return t.commit()
	case line == "rollback 0":
		t.candidate = nil
	case line == "top":
	case line == "exit" && t.section:
		t.section = false
	case line == "abort":
		t.endSession()
		fallthrough
	case line == "end", line == "exit", line == "exit configuration-mode":
		t.mode, t.section, t.candidate = privileged, false, nil
	default:
		t.section = t.section || strings.HasPrefix(line, "interface ")
		if t.candidate = append(t.candidate, line); t.mode == configuring {
			t.apply()
		}
	}
	return ""
}

// commit refuses a candidate that has the word "conflict".
func (t *terminal) commit() string {
	if slices.ContainsFunc(t.candidate, func(line string) bool { return strings.Contains(line, "conflict") }) {
		return "error: configuration check-out failed"
	}
	t.apply()
	t.endSession()
	if t.Platform == Juniper {
		return "commit complete"
	}
	t.mode, t.section = privileged, false
	return ""
}

func (t *terminal) endSession() {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.sessions, t.session)
}

func (t *terminal) apply() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running, t.candidate = append(t.running, t.candidate...), nil
}
