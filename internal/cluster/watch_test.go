package cluster

import (
	"context"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const bootedAt = 5 * time.Second

func status(second float64, status string) []history.Record {
	return []history.Record{{At: seconds(second), Node: &history.Node{ID: "n1", Name: "c1", Status: status}}}
}

// partition records a cut. With no end, it lasts.
func partition(host, peer string, from float64, to ...float64) []history.Record {
	fault := history.Fault{ID: 1, Kind: "partition", Host: host, Peers: []string{peer}}
	records := []history.Record{{At: seconds(from), Fault: new(fault)}}
	for _, end := range to {
		fault.Over = true
		records = append(records, history.Record{At: seconds(end), Fault: &fault})
	}
	return records
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

// watchOnce returns what the run is aborted with, if a client that was ready after a second goes through these records.
func watchOnce(records ...[]history.Record) (aborted error) {
	hosts := []history.Host{{Name: "s1", Server: true}, {Name: "s2", Server: true}, {Name: "c1"}, {Name: "c2"}}
	c := &Cluster{Journal: history.NewJournal(io.Discard, history.Header{Hosts: hosts}, nil), heartbeats: Short, abort: func(err error) { aborted = err }}
	c.Journal.Add(append(status(1, api.NodeStatusReady), slices.Concat(records...)...)...)
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	c.watch(ended, bootedAt)
	return aborted
}

func TestWatchBlamesTheMachineForAnUnexplainedMissedHeartbeat(t *testing.T) {
	const ready, down, disconnected = api.NodeStatusReady, api.NodeStatusDown, api.NodeStatusDisconnected
	collected := []history.Record{{At: seconds(11), Gone: &history.Gone{Kind: history.KindNode, ID: "n1"}}}
	for name, c := range map[string]struct {
		records  [][]history.Record
		unsteady bool
	}{
		"it stays ready":                    {},
		"down with no fault":                {records: [][]history.Record{status(10, down)}, unsteady: true},
		"disconnected with no fault":        {records: [][]history.Record{status(10, disconnected)}, unsteady: true},
		"down while the cluster boots":      {records: [][]history.Record{status(3, down)}},
		"down and then collected":           {records: [][]history.Record{status(10, down), collected}},
		"cut off":                           {records: [][]history.Record{partition("c1", "s1", 8), status(10, down)}},
		"cut off on the server's side":      {records: [][]history.Record{partition("s1", "c1", 8), status(10, down)}},
		"another client is cut off":         {records: [][]history.Record{partition("c2", "s1", 8), status(10, down)}, unsteady: true},
		"soon after the heal":               {records: [][]history.Record{partition("c1", "s1", 8, 9), status(20, down)}},
		"long after the heal":               {records: [][]history.Record{partition("c1", "s1", 8, 9), status(40, down)}, unsteady: true},
		"again, once it was back":           {records: [][]history.Record{partition("c1", "s1", 6, 9), status(8, down), status(10, ready), status(15, down)}, unsteady: true},
		"again, in the moment of returning": {records: [][]history.Record{partition("c1", "s1", 6, 9), status(8, down), status(10, ready), status(10.1, down)}},
		"again, after a cut of the servers": {records: [][]history.Record{partition("s1", "s2", 6, 9), status(8, down), status(10, ready), status(15, down)}},
	} {
		t.Run(name, func(t *testing.T) {
			if err := watchOnce(c.records...); c.unsteady {
				must.ErrorIs(t, err, ErrUnsteady)
				must.ErrorContains(t, err, "c1")
			} else {
				must.NoError(t, err)
			}
		})
	}
}

func TestWatchAbortsAtAGap(t *testing.T) {
	err := watchOnce([]history.Record{{Mark: &history.Mark{Kind: history.Gap, Text: "events were missed"}}})
	must.ErrorContains(t, err, "events were missed")
}
