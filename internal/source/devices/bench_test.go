//go:build unix

package devices_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	st "github.com/toolfab/toolfab/internal/test/testapp"
	td "github.com/toolfab/toolfab/internal/test/testdevice"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkFleet runs a command on 200 connected devices that each take 100 ms.
// x-device is its time over a device's own, and idle-cores the CPU that the
// process then takes at rest. The simulated devices are in the same process.
func BenchmarkFleet(b *testing.B) {
	const delay, rest = 100 * time.Millisecond, 3 * time.Second
	devices := make([]*td.Device, 200)
	for i := range devices {
		devices[i] = &td.Device{Name: fmt.Sprint("R", i), Platform: []string{td.Cisco, td.Arista, td.Juniper}[i%3], Delay: delay}
	}
	s := st.Start(b, entry(""), td.Start(b, devices...))
	call := func() { s.Call("cli", `{"commands":"show hostname"}`) }
	started := time.Now()
	call()
	connecting := time.Since(started)
	for b.Loop() {
		call()
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(delay), "x-device")
	b.ReportMetric(connecting.Seconds(), "first-call-s")

	before := cpuTime()
	time.Sleep(rest)
	b.ReportMetric(float64(cpuTime()-before)/float64(rest), "idle-cores")
	for _, d := range devices {
		if d.Open() != 1 || d.Logins() != 1 {
			b.Fatalf("%s has %d connections after %d logins", d.Name, d.Open(), d.Logins())
		}
	}
}
