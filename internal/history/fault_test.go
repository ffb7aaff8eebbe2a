package history

import (
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

var threeServers = &Header{Hosts: []Host{{Name: "s1", Server: true}, {Name: "s2", Server: true}, {Name: "s3", Server: true}, {Name: "c1"}, {Name: "c2"}}}

func on(host string, effects Effects, peers ...string) *FaultSpan {
	return &FaultSpan{Fault: Fault{Host: host, Peers: peers, Effects: effects}}
}

var (
	cut  = Effects{DropsInbound: true}
	down = Effects{AgentDown: true}
)

func cutOf(port PortName) Effects { return Effects{DropsInbound: true, Port: port} }

func TestQuorumGoesByEffects(t *testing.T) {
	for name, c := range map[string]struct {
		faults []*FaultSpan
		quorum bool
	}{
		"no fault":                          {nil, true},
		"one server and a client down":      {[]*FaultSpan{on("s1", down), on("c1", down)}, true},
		"one down and one frozen":           {[]*FaultSpan{on("s1", down), on("s2", Effects{AgentFrozen: true})}, false},
		"one down and one with a full disk": {[]*FaultSpan{on("s1", down), on("s2", Effects{DiskFull: true})}, false},
		"every server cut off from clients": {[]*FaultSpan{on("s1", cut, "c1"), on("s2", cut, "c1"), on("s3", cut, "c1", "c2")}, true},
		"one server bridges two":            {[]*FaultSpan{on("s1", cut, "s2"), on("s2", cut, "s1")}, true},
		"the bridge is down":                {[]*FaultSpan{on("s1", cut, "s2"), on("s3", down)}, false},
		"two drop the third's packets":      {[]*FaultSpan{on("s1", cut, "s3"), on("s2", cut, "s3")}, true},
		"the last two lose Serf":            {[]*FaultSpan{on("s1", cutOf(Serf), "s2"), on("s3", down)}, false},
		"the last two lose HTTP":            {[]*FaultSpan{on("s1", cutOf(HTTP), "s2"), on("s3", down)}, true},
	} {
		must.Eq(t, c.quorum, threeServers.HasQuorum(c.faults), must.Sprint(name))
	}
}

func TestWhomAFaultAffects(t *testing.T) {
	for name, c := range map[string]struct {
		fault             *FaultSpan
		isolates, servers bool
	}{
		"its own cut":                 {on("c1", cut, "s1"), true, false},
		"the same from the server":    {on("s1", cut, "c1"), true, false},
		"its RPC port":                {on("c1", cutOf(RPC), "s1"), true, false},
		"Serf, which it does not use": {on("c1", cutOf(Serf), "s1"), false, false},
		"a cut from another client":   {on("c1", cut, "c2"), false, false},
		"another client's cut":        {on("s1", cut, "c2"), false, false},
		"its full disk":               {on("c1", Effects{DiskFull: true}), false, false},
		"a cut between servers":       {on("s1", cut, "s2"), false, true},
		"a server that is down":       {on("s1", down), false, true},
	} {
		must.Eq(t, c.isolates, threeServers.Isolates(c.fault, "c1"), must.Sprint(name))
		must.Eq(t, c.servers, threeServers.TroublesServers(c.fault), must.Sprint(name))
	}
}

func TestAStoredFaultGetsItsEffectsFromItsKind(t *testing.T) {
	log, err := Read(strings.NewReader(`{"Format":1}
{"At":1,"Fault":{"ID":1,"Kind":"packet loss","Host":"c1","Peers":["s1"]}}
{"At":2,"Fault":{"ID":2,"Kind":"kill","Host":"c1"}}
{"At":3,"Fault":{"ID":3,"Kind":"kill","Host":"c1","Effects":{"DiskFull":true}}}`))
	must.NoError(t, err)
	must.True(t, log.Faults[0].Disturbs("s1", "c1", RPC))
	must.False(t, log.Faults[0].Cuts("s1", "c1"))
	must.Eq(t, down, log.Faults[1].Effects)
	must.Eq(t, Effects{DiskFull: true}, log.Faults[2].Effects)
}
