package faults

import (
	"context"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

const (
	hubInventory  = "name: hub\nbroker:\n  listen: %s\n  token: sesame\n  workers:\n    - {name: edge, token: side-door, services: [lab]}\n"
	edgeInventory = "name: edge\nbroker: {url: %q, token: side-door}\n"
	peerInventory = "name: %s\nbroker: {url: %q, token: sesame}\n"
)

// The scenarios run side by side, since they mostly wait out a silence.
func TestFaults(t *testing.T) {
	done := make(chan struct{})
	scenarios := map[string]func(*testing.T){
		"kill a worker and the hub under load": killUnderLoad,
		"kill the holder of a state folder":    killHolder,
		"kill a worker mid-job":                killWorker,
		"kill the hub mid-job":                 killHub,
		"lose a node of a cluster":             loseClusterNode,
	}
	if runtime.GOOS != "windows" {
		scenarios["drain on SIGTERM"] = drain
	}
	for name, scenario := range scenarios {
		go func() {
			defer func() { done <- struct{}{} }()
			t.Run(name, scenario)
		}()
	}
	for range scenarios {
		<-done
	}
}

func killUnderLoad(t *testing.T) {
	address := freeAddresses(t, 1)[0]
	hubFile := file(t, hubInventory, address)
	hub, peer := serve(t, hubFile), work(t, file(t, peerInventory, "peer", address))
	work(t, file(t, edgeInventory, address))
	client, ledger := connect(t, address), filepath.Join(t.TempDir(), "ledger")
	// However the load falls, this one is running when its worker is killed.
	struck := submit(t, client, "peer", testapp.Work{Ledger: ledger, Mark: "struck", Millis: 600_000})
	underLoad(t, client, peer.kill, func() {
		hub.kill()
		serve(t, hubFile)
	})
	if got := wait(t, struck)["peer"]; !got.Failed || !strings.Contains(got.Errors[0], "outcome unknown") || timesRun(t, ledger)["struck"] != 1 {
		t.Errorf("the job that was running gave %+v", got)
	}
}

func killHolder(t *testing.T) {
	address := freeAddresses(t, 1)[0]
	shared := file(t, hubInventory, address)
	holder := serve(t, shared)
	serve(t, shared).await(t, "worker=hub-2")
	work(t, shared).await(t, "worker=hub-3")
	underLoad(t, connect(t, address), holder.kill)
}

func loseClusterNode(t *testing.T) {
	const config = "server_name: n%d\nlisten: %q\nauthorization {token: sesame}\njetstream {store_dir: %q}\n" +
		"cluster {name: lab, listen: %q, routes: [\"nats://%s\", \"nats://%s\", \"nats://%s\"]}\n"
	addresses := freeAddresses(t, 6)
	clients, routes := addresses[:3], addresses[3:]
	var nodes []*process
	for i := range 3 {
		nodes = append(nodes, start(t, "nats", file(t, config, i, clients[i], t.TempDir(), routes[i], routes[0], routes[1], routes[2])))
	}
	for _, node := range nodes {
		node.await(t, "metadata leader")
	}
	// The first gateway and the client start on the node that dies.
	serve(t, file(t, peerInventory, "east", clients[0]))
	serve(t, file(t, peerInventory, "west", strings.Join(clients[1:], ",")))
	if unknown := underLoad(t, connect(t, clients[0]), nodes[0].kill); unknown > 0 {
		t.Errorf("%d outcomes are unknown, though no worker died", unknown)
	}
}

func submit(t *testing.T, client *fabric.Client, workers fabric.Workers, work testapp.Work) *fabric.Handle {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	handle, err := client.Submit(ctx, fabric.Job{Service: "lab", Task: "once", Workers: workers, Kwargs: work})
	if err != nil {
		t.Fatal(err)
	}
	started(ctx, t, handle)
	return handle
}

func wait(t *testing.T, handle *fabric.Handle) map[string]fabric.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	results, err := handle.Wait(ctx)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func killWorker(t *testing.T) {
	address, ledger := freeAddresses(t, 1)[0], filepath.Join(t.TempDir(), "ledger")
	serve(t, file(t, hubInventory, address))
	edge, client := work(t, file(t, edgeInventory, address)), connect(t, address)
	once := submit(t, client, "edge", testapp.Work{Ledger: ledger, Mark: "once", Millis: 600_000})
	edge.kill()
	killed := time.Now()
	fanOut := submit(t, client, fabric.All, testapp.Work{})

	if got := wait(t, once)["edge"]; !got.Failed || !strings.Contains(got.Errors[0], "outcome unknown") || timesRun(t, ledger)["once"] != 1 {
		t.Errorf("the job that was running gave %+v", got)
	}
	if got := wait(t, fanOut); got["hub"].Failed || !got["edge"].Failed || !strings.Contains(got["edge"].Errors[0], "edge did not answer") {
		t.Errorf("the fan-out gave %+v", got)
	}
	within(t, killed, 15*time.Second, "reporting the death")

	// The hub declares the worker, so a job for it waits until it is back.
	later, err := client.Submit(t.Context(), fabric.Job{Service: "lab", Task: "once", Workers: "edge", Kwargs: testapp.Work{Ledger: ledger, Mark: "later"}})
	if err != nil {
		t.Fatal(err)
	}
	work(t, file(t, edgeInventory, address))
	if got := wait(t, later)["edge"]; got.Failed || timesRun(t, ledger)["later"] != 1 {
		t.Errorf("the job for the worker that was away gave %+v", got)
	}
}

func killHub(t *testing.T) {
	address, ledger := freeAddresses(t, 1)[0], filepath.Join(t.TempDir(), "ledger")
	edge := start(t, "toolfab", "worker", "-i", file(t, edgeInventory, address)).await(t, "waiting for the broker")
	hubFile := file(t, hubInventory, address)
	hub := serve(t, hubFile)
	edge.await(t, "Worker ready")
	client := connect(t, address)
	ended := submit(t, client, "edge", testapp.Work{Mark: "before"})
	wait(t, ended)
	running := submit(t, client, "edge", testapp.Work{Ledger: ledger, Mark: "across", Millis: 500})
	hub.kill()
	client.Close()
	serve(t, hubFile)

	client = connect(t, address)
	for mark, handle := range map[string]*fabric.Handle{"before": ended, "across": running} {
		if got := wait(t, client.Handle(handle.ID()))["edge"]; string(got.Result) != `"did `+mark+`"` {
			t.Errorf("the job from %s the restart gave %+v", mark, got)
		}
	}
	if times := timesRun(t, ledger)["across"]; times != 1 {
		t.Errorf("the job ran %d times", times)
	}
}

func drain(t *testing.T) {
	address := freeAddresses(t, 1)[0]
	serve(t, file(t, hubInventory, address))
	peer, client := work(t, file(t, peerInventory, "peer", address)), connect(t, address)
	unknown := underLoad(t, client, func() {
		if err := peer.cmd.Process.Signal(syscall.SIGTERM); err != nil {
			t.Error(err)
		}
	})
	if <-peer.exited; unknown > 0 || !peer.cmd.ProcessState.Success() || strings.Contains(peer.said(), "under way") {
		t.Errorf("%d outcomes are unknown, and the worker ended with %v", unknown, peer.cmd.ProcessState)
	}
}
