package fault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
)

// Partition has a host drop the packets of some others.
var Partition = register(Verb{
	Name: "partition", Story: "a client is cut off from the servers, and comes back", Need: cluster.Partitions, Weight: 9,
	Effects: history.Effects{DropsInbound: true}, Undo: Heal, do: partition,
	Syntax: "[from HOST...] [port rpc|serf|http] [outbound|both-ways] [loss 1%..99%]", Parse: parsePartition,
	Variants: []string{"", "", "", "", "port rpc", "outbound", "loss 20%"},
})

// Heal ends each partition that names a host, and helps the clients to reconnect.
var Heal = register(Verb{
	Name: "heal", Need: cluster.Partitions, Shell: "on HOST iptables -F",
	do: func(ctx context.Context, c call) error { return heal(ctx, c, true) },
})

// Lift is Heal with no help, so that open connections carry on where they were.
var Lift = &Verb{Name: "heal", Need: cluster.Partitions, do: func(ctx context.Context, c call) error { return heal(ctx, c, false) }}

// ErrFirewall means that a partition is not as the history has it, so that nothing in it can be held against Nomad.
var ErrFirewall = errors.New("the firewall failed")

const probeTimeout = 50 * time.Millisecond

var ports = map[history.PortName]int{history.RPC: host.RPCPort, history.Serf: host.SerfPort, history.HTTP: host.HTTPPort}

// Port returns the number of an agent's port, or 0 for none.
func Port(name history.PortName) int { return ports[name] }

func parsePartition(words []string) (o Options, ok bool) {
	keywords, seen := []string{"from", "port", "outbound", "both-ways", "loss"}, map[string]bool{}
	for ok = true; ok && len(words) > 0; {
		keyword, n := words[0], 1
		for n < len(words) && !slices.Contains(keywords, words[n]) {
			n++
		}
		args := words[1:n]
		switch value := strings.Join(args, " "); keyword {
		case "from":
			o.Peers, ok = args, len(args) > 0
		case "port":
			o.Port = history.PortName(value)
			ok = ports[o.Port] != 0
		case "loss":
			percent, err := strconv.Atoi(strings.TrimSuffix(value, "%"))
			o.Loss, ok = float64(percent)/100, err == nil && 0 < percent && percent < 100 && strings.HasSuffix(value, "%")
		default:
			o.Outbound, o.BothWays = keyword == "outbound", keyword == "both-ways"
			ok, keyword = (o.Outbound || o.BothWays) && value == "", "direction"
		}
		ok, seen[keyword], words = ok && !seen[keyword], true, words[n:]
	}
	return o, ok
}

func partition(ctx context.Context, c call) error {
	f, o := c.fault(), c.options
	f.DropsInbound, f.DropsOutbound, f.Loss = !o.Outbound || o.BothWays, o.Outbound || o.BothWays, o.Loss
	if f.Port = o.Port; f.Port != "" && ports[f.Port] == 0 {
		return fmt.Errorf("unknown port %q: use rpc, serf or http", f.Port)
	}
	if f.Loss >= 1 {
		f.Loss = 0 // which means all
	} else if f.Loss > 0 {
		f.Kind = "packet loss"
	}
	f.Peers, f.DefaultPeers = c.peers(), len(o.Peers) == 0
	if len(f.Peers) == 0 {
		return fmt.Errorf("%s cannot be cut off from itself", c.Name)
	}
	for _, name := range append([]string{c.Name}, f.Peers...) {
		c.Cluster.Agent(name).AwaitHeartbeat(ctx)
	}
	c.record(f)
	if err := (cut{c.Cluster, f}).inject(ctx); err != nil {
		return fmt.Errorf("%w: %w", ErrFirewall, err)
	}
	return nil
}

// peers returns those that the step names, or else the other servers, or else, for the only server, the clients.
func (c call) peers() (names []string) {
	candidates := c.Cluster.Servers
	if len(c.options.Peers) > 0 || c.Server && len(candidates) == 1 {
		candidates = c.Cluster.Agents()
	}
	for _, a := range candidates {
		if a != c.Agent && (len(c.options.Peers) == 0 || slices.Contains(c.options.Peers, a.Name)) {
			names = append(names, a.Name)
		}
	}
	return names
}

func heal(ctx context.Context, c call, help bool) error {
	faults := slices.DeleteFunc(c.Cluster.OpenFaults(), func(f *history.FaultSpan) bool {
		named := f.Host == c.Name || !f.DefaultPeers && slices.Contains(f.Peers, c.Name)
		return !f.DropsPackets() || !named || c.options.ID != 0 && c.options.ID != f.ID
	})
	if len(faults) == 0 {
		return fmt.Errorf("%s is not cut off", c.Name)
	}
	for _, f := range faults {
		cut := cut{c.Cluster, f.Fault}
		err := cut.host().Firewall().Remove(cut.drops(f.Peers...))
		if err == nil {
			c.end(f.Fault)
			err = cut.awaitGone(ctx)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrFirewall, err)
		}
		for _, name := range append([]string{f.Host}, f.Peers...) {
			if a := c.Cluster.Agent(name); help && cmp.Or(f.Port, history.RPC) == history.RPC && (name == f.Host || !a.Server) {
				a.HelpReconnect(ctx)
			}
		}
	}
	return nil
}
