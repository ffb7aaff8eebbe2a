package cluster

import (
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/host"
	"github.com/nomade2e/nomad-e2e/internal/recorder"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Loan is the part of an already running cluster that a scenario gets.
type Loan struct {
	// Members has the clients in the scenario's order.
	Members []Member
	Nomad   release.Binary
	Scope   recorder.Scope
	// LateClients is how many of the last clients are stopped, and wait for Join.
	LateClients int
	Heartbeats  Heartbeats
	HelpHeals   bool
}

// Borrow returns a Cluster of agents that already run. Boot starts the recording, and Close does not stop them.
func Borrow(loan Loan, journal *history.Journal, abort func(error)) *Cluster {
	c := &Cluster{Journal: journal, abort: abort, heartbeats: loan.Heartbeats, helpHeals: loan.HelpHeals, late: loan.LateClients, scope: loan.Scope}
	for _, m := range loan.Members {
		a := c.add(m, loan.Nomad)
		if h, ok := m.Host.(*host.SSH); ok {
			a.release = h.Follow(&a.log)
		}
	}
	return c
}
