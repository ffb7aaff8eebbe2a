package invariant

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// workload is a kind of long history.
type workload struct {
	name               string
	nodes, jobs, count int
	// events are chosen from at random, so the common ones are listed more than once.
	events []func(*busy)
}

var workloads = []workload{
	{"many_jobs", 40, 50, 4, everything},
	{"one_job", 5, 1, 4, everything},
	// Here the same allocations, nodes and batch job gather ever more states, processes and attempts.
	{"old_allocs", 5, 1, 4, []func(*busy){(*busy).updateInPlace, (*busy).restart, (*busy).restart, (*busy).fingerprint, (*busy).retry}},
}

var everything = []func(*busy){
	(*busy).roll, (*busy).roll, (*busy).updateInPlace, (*busy).crash, (*busy).crash, (*busy).crash,
	(*busy).restart, (*busy).dispatch, (*busy).dispatch, (*busy).fingerprint, (*busy).partition, (*busy).drain,
}

const settleEvery = 300 // records

// busy is a cluster on which things keep happening, and Nomad does nothing wrong.
type busy struct {
	*story
	workload
	rand    *rand.Rand
	live    map[string][]string // each service's allocations
	agents  map[string]string   // the system job's allocation on each node
	attempt string              // the latest of the batch job that always fails
}

// generate returns a history of a little over that many records, which it also passes to emit.
func (w workload) generate(records int, emit func(history.Record)) *history.Log {
	b := w.begin(emit)
	for b.Records < records {
		for from := b.Records; b.Records < from+settleEvery; {
			b.about(fmt.Sprint("job", b.rand.IntN(w.jobs))).after(staleness)
			w.events[b.rand.IntN(len(w.events))](b)
		}
		b.settle()
	}
	return b.Log
}

// largeGroup returns a history in which each thing that can happen to a whole group happens once.
func largeGroup(count int, emit func(history.Record)) *history.Log {
	b := workload{nodes: 5, jobs: 1, count: count}.begin(emit)
	for _, event := range []func(*busy){(*busy).roll, (*busy).updateInPlace, (*busy).crashMany, (*busy).partition, (*busy).drain, (*busy).runBatch, (*busy).halve} {
		b.about("job0").after(staleness)
		event(b)
		b.settle()
	}
	return b.Log
}

func (w workload) begin(emit func(history.Record)) *busy {
	s := emptyStory()
	s.pace, s.emit = 100*time.Millisecond, func(r history.Record) { s.Add(r); emit(r) }
	b := &busy{story: s, workload: w, rand: rand.New(rand.NewPCG(1, 2)), live: map[string][]string{}, agents: map[string]string{}}
	b.about("agent").register(system)
	for i := range w.nodes {
		b.node(fmt.Sprint("c", i), sized(10_000_000))
		b.startAgent(fmt.Sprint("c", i))
	}
	for i := range w.jobs {
		job := fmt.Sprint("job", i)
		b.about(job).register(counting(w.count), revision("0"), constrained("${node.datacenter}", "=", "dc1"), func(_ *api.Job, g *api.TaskGroup) {
			g.Services = []*api.Service{{Name: "http", Provider: "nomad"}}
			g.Constrain(api.NewConstraint("${node.datacenter}", api.ConstraintDistinctProperty, fmt.Sprint(w.count)))
		})
		for n := range w.count {
			id := b.id()
			b.place(id, b.anyNode(), instance(n), port(b.serial))
			b.bringUp(id)
			b.live[job] = append(b.live[job], id)
		}
	}
	return b
}

func (b *busy) id() string {
	b.serial++
	return fmt.Sprintf("%08x-0000-0000-0000-000000000000", b.serial)
}

func (b *busy) anyNode() string {
	for {
		if name := fmt.Sprint("c", b.rand.IntN(b.nodes)); b.Nodes.Get(name).Last().Eligible() {
			return name
		}
	}
}

// newVersion registers a job again with its first edits and these.
func (b *busy) newVersion(edits ...specEdit) {
	d := b.drafts[b.jobID]
	d.edits = d.edits[:4]
	b.register(edits...)
}

func (b *busy) evaluate(cause string, plan func()) {
	id := b.id()
	b.eval(id, "pending", triggeredBy(cause))
	plan()
	b.eval(id, "complete")
}

func (b *busy) bringUp(id string) {
	b.start(id, func(p *history.Process) { p.Env = b.GroupOf(b.Allocs.Get(id).Last()).Tasks[0].Env })
	b.service("http", id)
	b.set(id, healthy)
}

func (b *busy) bringDown(id string, status allocEdit) {
	b.gone(history.KindService, id+"/http")
	b.end(id, status)
}

func (b *busy) startAgent(node string) {
	b.agents[node] = b.id()
	b.about("agent")
	b.evaluate("node-update", func() { b.run(b.agents[node], node) })
}

// move replaces a service's i-th allocation, and returns the old one.
func (b *busy) move(i int, cause string, edits ...allocEdit) string {
	old, id := b.live[b.jobID][i], b.id()
	b.evaluate(cause, func() { b.replace(old, id, b.anyNode(), append(edits, port(b.serial))...) })
	b.bringUp(id)
	b.live[b.jobID][i] = id
	return old
}

// evacuate calls leave for each service allocation on a node.
func (b *busy) evacuate(node string, leave func(i int, id string)) {
	for n := range b.jobs {
		for i, id := range b.live[fmt.Sprint("job", n)] {
			if b.Allocs.Get(id).First().NodeID == node {
				b.about(fmt.Sprint("job", n))
				leave(i, id)
			}
		}
	}
}

func (b *busy) deploy(update func(i int, deployment string)) {
	d := b.id()
	for i := range b.count {
		b.deployment(d, "running", history.Rollout{DesiredTotal: b.count, PlacedAllocs: i, HealthyAllocs: i})
		update(i, d)
	}
	b.deployment(d, "successful", history.Rollout{DesiredTotal: b.count, PlacedAllocs: b.count, HealthyAllocs: b.count})
}

func (b *busy) roll() {
	b.newVersion(revision(b.id()))
	b.deploy(func(i int, d string) { b.bringDown(b.move(i, "deployment-watcher", in(d)), complete) })
}

func (b *busy) updateInPlace() {
	b.newVersion(revision(b.Jobs.Get(b.key()).Last().Spec.TaskGroups[0].Tasks[0].Env["REVISION"]))
	b.deploy(func(i int, d string) { b.set(b.live[b.jobID][i], b.current, in(d)) })
}

func (b *busy) crash() {
	i := b.rand.IntN(b.count)
	b.bringDown(b.live[b.jobID][i], failed)
	b.after(30 * time.Second)
	b.move(i, "alloc-failure")
}

func (b *busy) crashMany() {
	for range b.count / 4 {
		b.crash()
	}
}

func (b *busy) halve() {
	b.count /= 2
	b.register(counting(b.count))
	surplus := b.live[b.jobID][b.count:]
	b.evaluate("job-scaling", func() {
		b.mark(history.Step)
		for _, id := range surplus {
			b.also().set(id, stopped)
		}
		for _, id := range b.live[b.jobID][:b.count] {
			b.also().set(id, b.current)
		}
	})
	for _, id := range surplus {
		b.bringDown(id, complete)
	}
}

// runBatch runs the instances of a batch job one after the other.
func (b *busy) runBatch() {
	b.about("batch").register(batch, counting(b.count))
	for i := range b.count {
		id := b.id()
		b.evaluate("queued-allocs", func() { b.run(id, b.anyNode(), instance(i)) })
		b.end(id, complete)
	}
}

func (b *busy) restart() {
	id := b.live[b.jobID][b.rand.IntN(b.count)]
	b.exit(id)
	b.spawn(id, func(p *history.Process) { p.Env = b.GroupOf(b.Allocs.Get(id).Last()).Tasks[0].Env })
	b.set(id, restarted)
}

func (b *busy) fingerprint() {
	b.node(b.anyNode(), func(n *history.Node) { n.Meta = map[string]string{"boot": b.id()} })
}

func (b *busy) dispatch() {
	id := b.id()
	b.about("task/" + id).register(batch)
	b.evaluate("job-register", func() { b.run(id, b.anyNode()) })
	b.end(id, complete)
}

func (b *busy) retry() {
	id := b.id()
	if b.about("flaky"); b.attempt == "" {
		b.register(batch)
		b.place(id, b.anyNode())
	} else {
		b.end(b.attempt, failed)
		b.after(30 * time.Second)
		b.evaluate("alloc-failure", func() { b.replace(b.attempt, id, b.anyNode()) })
	}
	b.start(id)
	b.attempt = id
}

func (b *busy) partition() {
	node := b.anyNode()
	heal := b.cutOff(node)
	b.node(node, down)
	b.set(b.agents[node], stopped, lost)
	var disconnected []string
	b.evacuate(node, func(i int, id string) {
		b.set(id, stopped, lost)
		disconnected = append(disconnected, b.move(i, "node-update"))
	})
	heal()
	b.node(node, ready)
	for _, id := range disconnected {
		b.bringDown(id, complete)
	}
	b.end(b.agents[node], complete)
	b.startAgent(node)
}

func (b *busy) drain() {
	node := b.anyNode()
	b.node(node, draining(time.Hour))
	b.evacuate(node, func(i int, id string) {
		b.set(id, migrating)
		b.bringDown(b.move(i, "node-drain"), complete)
	})
	b.set(b.agents[node], migrating)
	b.set(b.agents[node], stopped)
	b.node(node, drainComplete)
	b.end(b.agents[node], complete)
	b.node(node, eligible)
	b.startAgent(node)
}
