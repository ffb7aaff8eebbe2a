package host

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-iptables/iptables"
)

// The raw table sees a packet before any NAT, so the ports of bridged
// allocations are cut off too.
const (
	table = "raw"
	chain = "NOMAD-E2E"
)

const lockWaitSeconds = 10

// Firewall drops packets on one host, in a chain of ours.
type Firewall struct {
	wrap func() (string, error)

	mu     sync.Mutex
	tables *iptables.IPTables
	log    string
}

// Drop is a rule that drops the packets from a peer, or those to it.
type Drop struct {
	// Tag tells this rule from another for the same peer.
	Tag      string
	Peer     net.IP
	Outbound bool
	// Share is the part of the packets to drop, at random. Zero means all.
	Share float64
}

func (d Drop) comment() string { return fmt.Sprintf("%s-%s-%t", d.Tag, d.Peer, d.Outbound) }

func (d Drop) rule() []string {
	rule := []string{"-s", d.Peer.String()}
	if d.Outbound {
		rule[0] = "-d"
	}
	if d.Share > 0 {
		rule = append(rule, "-m", "statistic", "--mode", "random", "--probability", strconv.FormatFloat(d.Share, 'f', -1, 64))
	}
	return append(rule, "-m", "comment", "--comment", d.comment(), "-j", "DROP")
}

// open makes the chain on first use, since most hosts never need it.
func (f *Firewall) open() (*iptables.IPTables, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables != nil {
		return f.tables, nil
	}
	wrapper, err := f.wrap()
	if err != nil {
		return nil, err
	}
	tables, err := iptables.New(iptables.Path(wrapper), iptables.Timeout(lockWaitSeconds))
	if err != nil {
		return nil, err
	}
	if err := tables.NewChain(table, chain); err != nil {
		return nil, err
	}
	for _, hook := range []string{"PREROUTING", "OUTPUT"} {
		if err := tables.Insert(table, hook, 1, "-j", chain); err != nil {
			return nil, err
		}
	}
	f.tables = tables
	return tables, nil
}

// Add starts dropping.
func (f *Firewall) Add(d Drop) error {
	tables, err := f.open()
	if err != nil {
		return err
	}
	// In front, so that its counter moves even if an earlier rule drops the same packets.
	return tables.Insert(table, chain, 1, d.rule()...)
}

// Remove stops dropping.
func (f *Firewall) Remove(drops []Drop) error {
	tables, err := f.open()
	if err != nil {
		return err
	}
	f.note("before a heal at " + time.Now().UTC().Format(time.RFC3339Nano))
	for _, d := range drops {
		if err := tables.Delete(table, chain, d.rule()...); err != nil {
			return err
		}
	}
	return nil
}

// HasDropped says whether a rule has dropped a packet yet.
func (f *Firewall) HasDropped(d Drop) (bool, error) {
	tables, err := f.open()
	if err != nil {
		return false, err
	}
	rules, err := tables.ListWithCounters(table, chain)
	if err != nil {
		return false, err
	}
	for _, rule := range rules {
		if strings.Contains(rule, d.comment()) {
			return !strings.Contains(rule, "-c 0 0"), nil
		}
	}
	return false, fmt.Errorf("the firewall has lost the rule %s", strings.Join(d.rule(), " "))
}

// Log shows our chain, with its counters, before each removal and as it is now.
func (f *Firewall) Log() string {
	f.note("at the end")
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.log
}

func (f *Firewall) note(when string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables == nil {
		return
	}
	rules, err := f.tables.ListWithCounters(table, chain)
	if err != nil {
		rules = []string{err.Error()}
	}
	f.log += fmt.Sprintf("# table %s, %s\n%s\n", table, when, strings.Join(rules, "\n"))
}
