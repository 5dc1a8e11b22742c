// Command net is a subnet calculator, as an MCP server or a worker.
package main

import (
	"context"
	"fmt"
	"math/big"
	"net/netip"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/tool"
)

func main() {
	toolfab.Main(tool.NewApp("net",
		tool.Func(subnet, "Describes the subnet of an address with a prefix length.", tool.ReadOnly()),
		tool.Func(overlaps, "Tells whether two subnets share any address.", tool.ReadOnly()),
	))
}

type subnetArgs struct {
	CIDR string `json:"cidr" description:"An address and a prefix length, such as 10.1.2.3/22."`
}

type subnetInfo struct {
	Network   string `json:"network"`
	Last      string `json:"last"`
	Addresses string `json:"addresses"`
	Private   bool   `json:"private"`
}

func subnet(_ context.Context, in subnetArgs) (subnetInfo, error) {
	prefix, err := netip.ParsePrefix(in.CIDR)
	if err != nil {
		return subnetInfo{}, fmt.Errorf("cidr: %w", err)
	}
	first := prefix.Masked().Addr()
	size := new(big.Int).Lsh(big.NewInt(1), uint(first.BitLen()-prefix.Bits()))
	end := new(big.Int).SetBytes(first.AsSlice())
	last, _ := netip.AddrFromSlice(end.Add(end, size).Sub(end, big.NewInt(1)).FillBytes(first.AsSlice()))
	return subnetInfo{prefix.Masked().String(), last.String(), size.String(), first.IsPrivate()}, nil
}

type pair struct {
	A string `json:"a" description:"A subnet, such as 10.0.0.0/16."`
	B string `json:"b" description:"Another subnet."`
}

func overlaps(_ context.Context, in pair) (bool, error) {
	a, err := netip.ParsePrefix(in.A)
	if err != nil {
		return false, fmt.Errorf("a: %w", err)
	}
	b, err := netip.ParsePrefix(in.B)
	if err != nil {
		return false, fmt.Errorf("b: %w", err)
	}
	return a.Overlaps(b), nil
}
