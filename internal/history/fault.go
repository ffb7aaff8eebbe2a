package history

import "slices"

// Fault is recorded before a fault is injected, and again, with Over set, once it is gone.
type Fault struct {
	ID int `json:"ID"`
	// Kind is the fault's name, for people. Code must use the effects.
	Kind string `json:"Kind"`
	Host string `json:"Host"`
	// Peers are the hosts whose packets Host drops.
	Peers   []string `json:"Peers,omitempty"`
	Effects `json:"Effects,omitzero"`
	Over    bool `json:"Over,omitempty"`
	// DefaultPeers is set if the step did not name the peers. Only a running scenario needs to know.
	DefaultPeers bool `json:"-"`
}

// Effects is what a fault does to its host.
type Effects struct {
	// DropsInbound and DropsOutbound are about the packets from and to the peers. Either one stalls TCP both ways.
	DropsInbound  bool `json:"DropsInbound,omitempty"`
	DropsOutbound bool `json:"DropsOutbound,omitempty"`
	// Port limits the drops to one of Nomad's ports, and Loss to a share of the packets. Without them, all are dropped.
	Port PortName `json:"Port,omitempty"`
	Loss float64  `json:"Loss,omitempty"`

	AgentDown bool `json:"AgentDown,omitempty"`
	// ShutsDown is set if the agent goes down in good order, and so has time for what it is told to do first.
	ShutsDown   bool `json:"ShutsDown,omitempty"`
	AgentFrozen bool `json:"AgentFrozen,omitempty"`
	TasksGone   bool `json:"TasksGone,omitempty"`
	DataGone    bool `json:"DataGone,omitempty"`
	DiskFull    bool `json:"DiskFull,omitempty"`
}

// PortName names one of an agent's ports.
type PortName string

// Clients speak to servers over RPC. Servers speak to each other over RPC and Serf.
const (
	RPC  PortName = "rpc"
	Serf PortName = "serf"
	HTTP PortName = "http"
)

// storedEffects has the effects of the faults in histories that were stored with only their kind.
var storedEffects = map[string]Effects{
	"partition":   {DropsInbound: true, DropsOutbound: true},
	"packet loss": {DropsInbound: true, DropsOutbound: true, Loss: 0.5}, // all that matters is that some get through
	"stop":        {AgentDown: true, ShutsDown: true},
	"kill":        {AgentDown: true},
	"pause":       {AgentFrozen: true},
	"reboot":      {AgentDown: true, TasksGone: true},
}

// StopsAgent reports whether the host's agent is down or frozen.
func (e Effects) StopsAgent() bool { return e.AgentDown || e.AgentFrozen }

// DropsPackets reports whether the fault is a partition or packet loss.
func (e Effects) DropsPackets() bool { return e.DropsInbound || e.DropsOutbound }

// Disturbs reports whether the fault drops any packets between two hosts on one of some ports, at either end.
func (f Fault) Disturbs(a, b string, ports ...PortName) bool {
	return f.DropsPackets() && (f.Port == "" || slices.Contains(ports, f.Port)) &&
		(f.Host == a && slices.Contains(f.Peers, b) || f.Host == b && slices.Contains(f.Peers, a))
}

// Cuts reports whether the fault drops all RPC packets between two hosts.
func (f Fault) Cuts(a, b string) bool { return f.Loss == 0 && f.Disturbs(a, b, RPC) }

// Splits reports whether the fault can keep two servers from working together.
func (f Fault) Splits(a, b string) bool { return f.Disturbs(a, b, RPC, Serf) }

// Disables reports whether the fault keeps a server from taking part in Raft, whatever the network does.
func (f Fault) Disables(server string) bool {
	return f.Host == server && (f.StopsAgent() || f.DataGone || f.DiskFull)
}

// FaultSpan is a fault with the time for which it was in force. To is Forever while it lasts.
type FaultSpan struct {
	Fault
	From, To Time
}

// OpenFaults returns the faults that are still in force.
func (l *Log) OpenFaults() (open []*FaultSpan) {
	for _, f := range l.Faults {
		if f.To == Forever {
			open = append(open, new(*f)) // a copy, since the log changes its own when the fault ends
		}
	}
	return open
}

// LastWipe returns when a host last lost its data, up to t, or zero.
func (l *Log) LastWipe(host string, t Time) (last Time) {
	for _, f := range l.wipes {
		if f.Host == host && f.From <= t {
			last = f.From
		}
	}
	return last
}

// Servers returns the names of the servers' hosts.
func (h *Header) Servers() (names []string) {
	for _, host := range h.Hosts {
		if host.Server {
			names = append(names, host.Name)
		}
	}
	return names
}

// TroublesServers reports whether a fault disables a server or splits two, and so can change the leader.
func (h *Header) TroublesServers(f *FaultSpan) bool {
	return slices.ContainsFunc(h.Servers(), func(s string) bool { return f.Disables(s) || h.IsServer(f.Host) && f.Splits(f.Host, s) })
}

// Isolates reports whether a fault stops a client's agent, or drops RPC packets between it and some server.
func (h *Header) Isolates(f *FaultSpan, client string) bool {
	return f.Host == client && f.StopsAgent() || slices.ContainsFunc(h.Servers(), func(s string) bool { return f.Disturbs(client, s, RPC) })
}

// Affects reports whether a fault can keep a client's heartbeats from the leader, at least for a while.
func (h *Header) Affects(f *FaultSpan, client string) bool {
	return h.Isolates(f, client) || h.TroublesServers(f)
}

// Reach counts the working servers that a server can reach under some faults, itself included. apart is [Fault.Cuts] or
// [Fault.Splits].
func (h *Header) Reach(server string, faults []*FaultSpan, apart func(Fault, string, string) bool) (n int) {
	for _, other := range h.Servers() {
		if !slices.ContainsFunc(faults, func(f *FaultSpan) bool {
			return f.Disables(server) || f.Disables(other) || apart(f.Fault, server, other)
		}) {
			n++
		}
	}
	return n
}

// HasQuorum reports whether some server is in touch with a majority under some faults, which is what a leader needs.
func (h *Header) HasQuorum(faults []*FaultSpan) bool {
	servers := h.Servers()
	return len(faults) == 0 || slices.ContainsFunc(servers, func(s string) bool { return 2*h.Reach(s, faults, Fault.Splits) > len(servers) })
}
