package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
)

// These are enough for any scenario, and keep us off the rest of a large cluster.
const maxClients, maxInDatacenter = 6, 4

// survey chooses the clients that scenarios may get, and the drivers for their tasks.
func (c *Cluster) survey(ctx context.Context, candidates []*member) error {
	if err := cluster.Each(candidates, func(m *member) error { return c.readNode(ctx, m) }); err != nil {
		return err
	}
	rank := func(m *member) []int {
		return []int{boolToInt(!m.hasVolumes()), boolToInt(!m.inDefaultPool()), len(m.others.live)}
	}
	slices.SortStableFunc(candidates, func(a, b *member) int {
		return cmp.Or(slices.Compare(rank(a), rank(b)), strings.Compare(a.Name, b.Name))
	})
	inDatacenter := map[string]int{}
	for _, m := range candidates {
		if reason := c.unusable(m); reason != "" {
			c.leftOut = append(c.leftOut, m.Name+" "+reason)
		} else if inDatacenter[m.Datacenter]++; inDatacenter[m.Datacenter] <= maxInDatacenter && len(c.clients) < maxClients {
			c.clients = append(c.clients, m)
		}
	}
	if err := c.chooseRuntimes(ctx); err != nil {
		return err
	}
	if len(c.clients) == 0 {
		return errors.New("no node can run our tasks: " + cmp.Or(strings.Join(c.leftOut[:min(3, len(c.leftOut))], "; "), "none is ready"))
	}
	return nil
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (c *Cluster) readNode(ctx context.Context, m *member) (err error) {
	var node json.RawMessage
	if err := c.get(ctx, "/v1/node/"+m.NodeID, &node); recorder.HasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("the host %s: its agent is no node of this cluster", m.spec.Name)
	} else if err != nil {
		return fmt.Errorf("reading the node %s: %w", m.NodeID, err)
	}
	var networked struct {
		NodeResources struct {
			NodeNetworks []struct{ Addresses []struct{ Alias string } }
		}
	}
	if err := cmp.Or(json.Unmarshal(node, &m.node), json.Unmarshal(node, &networked)); err != nil {
		return fmt.Errorf("reading the node %s: %w", m.NodeID, err)
	}
	for _, network := range networked.NodeResources.NodeNetworks {
		for _, address := range network.Addresses {
			m.addresses += boolToInt(address.Alias == "default")
		}
	}
	m.Name, m.Datacenter = m.node.Name, m.node.Datacenter
	m.others, err = c.othersOn(ctx, m, newPrefix())
	return err
}

// unusable returns why we cannot use a node, as words that follow its name, or "".
func (c *Cluster) unusable(m *member) string {
	switch node := m.node; {
	case !node.Ready():
		return "is " + node.Status
	case !node.Eligible():
		return "is ineligible"
	case node.Attributes["kernel.name"] != "linux":
		return "does not run Linux"
	case !slices.ContainsFunc(preferred, m.offers):
		return "has none of the drivers raw_exec, exec and docker"
	case m.others.freeMemory < minFree || m.others.freeCPU < minFree:
		return "is nearly full"
	// A history tells hosts apart by their names.
	case slices.ContainsFunc(slices.Concat(c.servers, c.clients), func(other *member) bool { return other.Name == m.Name }):
		return "has the name of another"
	}
	return ""
}

// minFree, in MB and in MHz, has room for the few small tasks of most scenarios.
const minFree = 400

func (m *member) hasVolumes() bool {
	return !slices.ContainsFunc(cluster.Volumes, func(name string) bool {
		volume, has := m.node.HostVolumes[name]
		return !has || volume.ReadOnly
	})
}

func (m *member) inDefaultPool() bool { return m.node.NodePool == "" || m.node.NodePool == "default" }

// others is what allocations that are not ours take of a node.
type others struct {
	// live and ended hold their IDs.
	live, ended         map[string]bool
	ports               map[int]bool
	freeCPU, freeMemory int64
}

func (c *Cluster) othersOn(ctx context.Context, m *member, prefix string) (others, error) {
	has, keeps := m.node.NodeResources, m.node.ReservedResources
	o := others{
		live: map[string]bool{}, ended: map[string]bool{}, ports: map[int]bool{},
		freeCPU: has.CPU.Shares - keeps.CPU.Shares, freeMemory: has.Memory.MemoryMB - keeps.Memory.MemoryMB,
	}
	var allocs []history.Alloc
	if err := c.get(ctx, "/v1/node/"+m.NodeID+"/allocations", &allocs); err != nil {
		return o, fmt.Errorf("listing the allocations on %s: %w", m.Name, err)
	}
	for _, a := range allocs {
		if strings.HasPrefix(a.JobID, prefix) {
			continue
		} else if a.Ended() {
			o.ended[a.ID] = true
			continue
		}
		o.live[a.ID] = true
		for _, task := range a.AllocatedResources.Tasks {
			o.freeCPU, o.freeMemory = o.freeCPU-task.CPU.Shares, o.freeMemory-task.Memory.MemoryMB
		}
		for _, port := range a.AllocatedResources.Shared.Ports {
			o.ports[port.Value] = true
		}
	}
	return o, nil
}
