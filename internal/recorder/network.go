package recorder

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// inspectNetwork returns nil for a task that has ended. mappings reads the host's mapped ports.
func (t inspectedTask) inspectNetwork(h TaskHost, mappings func() ([]string, error)) (*history.Network, error) {
	network, err := host.NetworkOf(h, t.Process)
	if network == nil {
		return nil, err
	}
	mapped, err := mappings()
	found := &history.Network{Own: network.Own, Addresses: network.Addresses}
	for _, port := range t.alloc.AllocatedResources.Shared.Ports {
		if !slices.ContainsFunc(network.Addresses, func(address string) bool {
			return slices.Contains(mapped, fmt.Sprintf("%d %s:%d", port.Value, address, cmp.Or(max(0, port.To), port.Value)))
		}) {
			found.Unmapped = append(found.Unmapped, port.Value)
		}
	}
	return found, err
}
