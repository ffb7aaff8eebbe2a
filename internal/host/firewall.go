package host

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coreos/go-iptables/iptables"

	"github.com/nomade2e/nomad-e2e/internal/wording"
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
	// wrap returns a program that runs iptables on the host.
	wrap func() (string, error)
	// sshPorts are the TCP ports that no rule may touch, since our own SSH goes over them.
	sshPorts []int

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
	// Port limits the rule to one port, at either end of a connection. Zero means all.
	Port int
	// Share is the part of the packets to drop, at random. Zero means all.
	Share float64
}

func (d Drop) comment() string { return fmt.Sprintf("%s-%s-%t", d.Tag, d.Peer, d.Outbound) }

// rules returns the rules for iptables. The first is the one that drops a Knock on the peer, and only it has the full comment.
func (d Drop) rules() (rules [][]string) {
	ours, theirs := "--dport", "--sport"
	if d.Outbound {
		ours, theirs = theirs, ours
	}
	matches := [][]string{nil}
	if port := strconv.Itoa(d.Port); d.Port != 0 {
		// Serf gossips over UDP too, from and to the same port.
		matches = [][]string{{"-p", "tcp", theirs, port}, {"-p", "tcp", ours, port}, {"-p", "udp", "--dport", port}}
	}
	for i, match := range matches {
		rule := append([]string{wording.Either(d.Outbound, "-d", "-s"), d.Peer.String()}, match...)
		if d.Share > 0 {
			rule = append(rule, "-m", "statistic", "--mode", "random", "--probability", strconv.FormatFloat(d.Share, 'f', -1, 64))
		}
		rules = append(rules, append(rule, "-m", "comment", "--comment", wording.Either(i == 0, d.comment(), d.Tag), "-j", "DROP"))
	}
	return rules
}

// change makes the chain on first use, since most hosts never need it.
func (f *Firewall) change(do func(*iptables.IPTables) error) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables == nil {
		if f.tables, err = f.makeChain(); err != nil {
			return err
		}
	}
	return do(f.tables)
}

func (f *Firewall) makeChain() (*iptables.IPTables, error) {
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
	for _, rule := range f.exemptions() {
		if err := tables.Append(table, chain, rule...); err != nil {
			return nil, err
		}
	}
	for _, hook := range []string{"PREROUTING", "OUTPUT"} {
		if err := tables.Insert(table, hook, 1, "-j", chain); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

func (f *Firewall) exemptions() [][]string {
	var rules [][]string
	for _, port := range f.sshPorts {
		for _, end := range []string{"--sport", "--dport"} {
			rules = append(rules, []string{"-p", "tcp", end, strconv.Itoa(port), "-j", "RETURN"})
		}
	}
	return rules
}

// forget resets the state after the chain has been removed.
func (f *Firewall) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tables, f.log = nil, ""
}

func writeProgram(path, script string) error {
	// A fork that inherited the open file would make it "text file busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o755)
}

func (f *Firewall) Add(d Drop) error {
	return f.change(func(tables *iptables.IPTables) error {
		for _, rule := range d.rules() {
			// Before the other drops, so that its counter moves even if one of them takes the same packets.
			if err := tables.Insert(table, chain, 1+len(f.exemptions()), rule...); err != nil {
				return err
			}
		}
		return nil
	})
}

// Remove deletes rules, after adding their counters to the log.
func (f *Firewall) Remove(drops []Drop) error {
	return f.change(func(tables *iptables.IPTables) error {
		f.note("before a heal at " + time.Now().UTC().Format(time.RFC3339Nano))
		for _, d := range drops {
			for _, rule := range d.rules() {
				if err := tables.Delete(table, chain, rule...); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// HasDropped reports whether a rule has dropped a packet yet.
func (f *Firewall) HasDropped(d Drop) (dropped bool, err error) {
	err = f.change(func(tables *iptables.IPTables) error {
		rules, err := tables.ListWithCounters(table, chain)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(rules, func(rule string) bool { return strings.Contains(rule, d.comment()) })
		if i < 0 {
			return fmt.Errorf("the firewall has lost the rule %s", strings.Join(d.rules()[0], " "))
		}
		dropped = !strings.Contains(rules[i], "-c 0 0")
		return nil
	})
	return dropped, err
}

// Log shows our chain, with its counters, before each removal and as it is now.
func (f *Firewall) Log() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tables != nil {
		f.note("at the end")
	}
	return f.log
}

func (f *Firewall) note(when string) {
	rules, err := f.tables.ListWithCounters(table, chain)
	if err != nil {
		rules = []string{err.Error()}
	}
	f.log += fmt.Sprintf("# table %s, %s\n%s\n", table, when, strings.Join(rules, "\n"))
}
