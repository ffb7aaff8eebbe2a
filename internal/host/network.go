package host

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Network is the network namespace of a process.
type Network struct {
	// Own is set if it is not the host's.
	Own bool
	// Addresses has its IPv4 addresses, but for loopback.
	Addresses []string
}

// localAddress matches one of a namespace's own addresses in /proc/net/fib_trie.
var localAddress = regexp.MustCompile(`\|-- ([\d.]+)\n\s+/32 host LOCAL`)

// NetworkOf returns nil for a process that has ended.
func NetworkOf(host Files, p Process) (*Network, error) {
	proc := fmt.Sprint("/proc/", p.PID)
	routes, err := host.Peek(proc + "/net/fib_trie")
	if err != nil {
		return nil, err
	}
	own, err := host.Entries(proc + "/ns")
	if err != nil || own["net"] == "" {
		return nil, err
	}
	hosts, err := host.Entries("/proc/1/ns")
	n := &Network{Own: own["net"] != hosts["net"]}
	for _, match := range localAddress.FindAllSubmatch(routes[proc+"/net/fib_trie"].Content, -1) {
		if address := string(match[1]); !strings.HasPrefix(address, "127.") && !slices.Contains(n.Addresses, address) {
			n.Addresses = append(n.Addresses, address)
		}
	}
	return n, err
}
