package runtimes

import (
	"context"
	"fmt"
	"regexp"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// allocLabel is on each container that Nomad makes. A pause container from before 1.5 has the ID only in its name.
const allocLabel = "com.hashicorp.nomad.alloc_id"

var allocID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// Holdings returns what the runtimes hold for each allocation.
func (r *Host) Holdings(ctx context.Context) (map[string]history.Holdings, error) {
	held := map[string]history.Holdings{}
	note := func(text string, change func(*history.Holdings)) {
		for _, id := range allocID.FindAllString(text, -1) {
			h := held[id]
			change(&h)
			held[id] = h
		}
	}
	if r.engine != nil {
		list, err := r.engine.client.ContainerList(ctx, client.ContainerListOptions{All: true})
		// An engine that a fault has ended runs no container.
		if err != nil && r.engine.answers(ctx) {
			return nil, fmt.Errorf("listing containers: %w", err)
		}
		for _, c := range list.Items {
			note(allocID.FindString(fmt.Sprint(c.Labels[allocLabel], c.Names)), func(h *history.Holdings) {
				h.Container, h.ContainerRuns = true, h.ContainerRuns || c.State == container.StateRunning
			})
		}
	}
	if !r.Bridge {
		return held, nil
	}
	namespaces, _ := r.host.Entries("/run/netns") // a local host's Entries and Peek have no errors
	for name := range namespaces {
		note(name, func(h *history.Holdings) { h.Namespace = true })
	}
	// From 1.9.4 on, the addresses are kept under /var/run.
	for _, dir := range []string{"/var/lib/cni/networks/nomad", "/run/cni/nomad"} {
		addresses, _ := r.host.Entries(dir)
		for address := range addresses {
			files, _ := r.host.Peek(dir + "/" + address)
			note(string(files[dir+"/"+address].Content), func(h *history.Holdings) { h.Address = true })
		}
	}
	rules, err := r.natRules(ctx)
	note(rules, func(h *history.Holdings) { h.Rules = true })
	return held, err
}

func (r *Host) natRules(ctx context.Context) (string, error) {
	return r.host.Run(ctx, "iptables --wait --table nat --list-rules")
}

var portMapping = regexp.MustCompile(`-p tcp .*--dport (\d+) -j DNAT --to-destination (\S+)`)

// Mappings returns the host's TCP ports that lead elsewhere, each as "PORT ADDRESS:PORT".
func (r *Host) Mappings(ctx context.Context) (mappings []string, err error) {
	rules, err := r.natRules(ctx)
	for _, match := range portMapping.FindAllStringSubmatch(rules, -1) {
		mappings = append(mappings, match[1]+" "+match[2])
	}
	return mappings, err
}
