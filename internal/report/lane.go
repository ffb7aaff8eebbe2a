package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// lane is one host.
type lane struct {
	Name, Detail string
	Status       []*piece
	// Bands has a line for drains, and enough lines for faults that none overlap.
	Bands  [][]*piece
	Agent  flags
	Allocs []*allocRow
}

// allocRow is one allocation: its status according to the servers, and below that when its tasks ran.
type allocRow struct {
	ID, Name, Detail, Title string
	Status                  []*piece
	Tasks                   []taskRow
	Conflicts               []*piece
	// Findings are the violations that name the allocation.
	Findings []*finding

	resources []string
}

type taskRow struct {
	Name string
	Runs []*piece
}

// newLanes returns a lane for each node, and for each other host to which something happened.
func newLanes(log *history.Log, findings []*finding) []*lane {
	var lanes []*lane
	byNode := map[string]*lane{}
	host := func(name string) *lane {
		if i := slices.IndexFunc(lanes, func(l *lane) bool { return l.Name == name }); i >= 0 {
			return lanes[i]
		}
		l := &lane{Name: name}
		if log.IsServer(name) {
			l.Detail = "server"
		}
		lanes = append(lanes, l)
		return l
	}
	for _, s := range log.Nodes.All {
		node := s.Last()
		l := &lane{Name: node.Name, Detail: "node in " + node.Datacenter, Status: spans(s, nodePiece)}
		if drains := spans(s, drainPiece); len(drains) > 0 {
			l.Bands = append(l.Bands, drains)
		}
		lanes, byNode[node.ID] = append(lanes, l), l
	}
	offsets := map[string]history.Time{}
	for _, s := range log.Allocs.All {
		a := s.First()
		if _, ok := offsets[a.NodeID]; !ok {
			offsets[a.NodeID] = log.ClockOffset(a.NodeID)
		}
		if byNode[a.NodeID] == nil {
			byNode[a.NodeID] = host(cmp.Or(a.NodeName, history.Short(a.NodeID)))
		}
		byNode[a.NodeID].Allocs = append(byNode[a.NodeID].Allocs, newAllocRow(log, s, offsets[a.NodeID], findings))
	}
	for _, fault := range log.Faults {
		host(fault.Host).addFault(fault)
	}
	booted := map[string]bool{}
	for _, event := range log.Agents {
		e := event.Value
		if e.Kind == history.AgentIdentified {
			continue
		} else if e.Kind == history.AgentStarted && !booted[e.Host] {
			booted[e.Host] = true
			continue
		}
		class := wording.Either(e.Kind == history.AgentPanicked, "panic", "step")
		host(e.Host).Agent.add(class, fmt.Sprintf("agent %s: %s", e.Kind, e.Detail), event.At)
	}
	for _, l := range lanes {
		l.findConflicts()
	}
	// Shorter names go first, so that c2 comes before c10.
	slices.SortStableFunc(lanes, func(a, b *lane) int { return cmp.Or(len(a.Name)-len(b.Name), strings.Compare(a.Name, b.Name)) })
	return lanes
}

func (l *lane) addFault(fault *history.FaultSpan) {
	band := &piece{Class: "fault", Text: fault.Kind, from: fault.From, to: fault.To}
	if len(fault.Peers) > 0 {
		band.Text += " from " + strings.Join(fault.Peers, ", ")
	}
	if fault.Port != "" {
		band.Text += ", port " + string(fault.Port)
	}
	for i, line := range l.Bands {
		if last := line[len(line)-1]; last.Class == band.Class && last.to <= band.from {
			l.Bands[i] = append(line, band)
			return
		}
	}
	l.Bands = append(l.Bands, []*piece{band})
}

func newAllocRow(log *history.Log, s *allocSeries, clockOffset history.Time, findings []*finding) *allocRow {
	a := s.Last()
	row := &allocRow{ID: a.ID, Name: a.Name, Title: a.String(), Status: spans(s, allocPiece)}
	for _, port := range a.AllocatedResources.Shared.Ports {
		row.resources = append(row.resources, fmt.Sprint("port ", port.Value))
	}
	for _, core := range a.AllocatedResources.Cores() {
		row.resources = append(row.resources, fmt.Sprint("core ", core))
	}
	details := []string{history.Short(a.ID)}
	if a.Version != nil {
		details = append(details, fmt.Sprint("v", a.Version.Version))
	}
	row.Detail = strings.Join(append(details, row.resources...), " · ")
	tasks := taskRuns(log, s, clockOffset)
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		caption := name
		if len(tasks) == 1 {
			caption = wording.Either(log.Witnessed, "really ran", "client says")
		}
		row.Tasks = append(row.Tasks, taskRow{caption, tasks[name]})
	}
	for _, f := range findings {
		if slices.Contains(f.Allocs, a.ID) {
			row.Findings = append(row.Findings, f)
		}
	}
	return row
}

// findConflicts marks when two allocations of one violation ran at once with the same port or core.
func (l *lane) findConflicts() {
	for i, a := range l.Allocs {
		for _, b := range l.Allocs[:i] {
			shared := slices.IndexFunc(a.resources, func(r string) bool { return slices.Contains(b.resources, r) })
			if shared < 0 || !slices.ContainsFunc(a.Findings, func(f *finding) bool { return slices.Contains(b.Findings, f) }) {
				continue
			}
			if from, to, ok := firstOverlap(a.taskRuns(), b.taskRuns()); ok {
				b.Conflicts = append(b.Conflicts, &piece{Class: "clash", from: from, to: to})
				a.Conflicts = append(a.Conflicts, &piece{Class: "clash", Text: "both alive with " + a.resources[shared], from: from, to: to})
				break
			}
		}
	}
}

func firstOverlap(as, bs []*piece) (from, to history.Time, ok bool) {
	for _, a := range as {
		for _, b := range bs {
			if from, to = max(a.from, b.from), min(a.to, b.to); from <= to {
				return from, to, true
			}
		}
	}
	return 0, 0, false
}

func (r *allocRow) taskRuns() (all []*piece) {
	for _, task := range r.Tasks {
		all = append(all, task.Runs...)
	}
	return all
}

// spans returns a piece for each period in which draw gives the same class and text. One with no class is left out.
func spans[T any](s *history.Series[T], draw func(*T) piece) []*piece {
	var all []*piece
	last := &piece{}
	for _, state := range s.States {
		next := piece{Class: "ended", Text: "deleted"}
		if state.Value != nil {
			next = draw(state.Value)
		} else if last.Class == "" {
			continue
		}
		if next.Class == last.Class && next.Text == last.Text {
			continue
		}
		last.to, next.from, next.to = state.At, state.At, history.Forever
		if last = &next; next.Class != "" {
			all = append(all, last)
		}
	}
	return all
}

func nodePiece(n *history.Node) piece {
	switch {
	case !n.Ready() && n.Status != api.NodeStatusInit:
		return piece{Class: "away", Text: n.Status}
	case n.SchedulingEligibility == api.NodeSchedulingIneligible:
		return piece{Class: "ready", Text: n.Status + ", ineligible"}
	}
	return piece{Class: "ready", Text: n.Status}
}

func drainPiece(n *history.Node) piece {
	if n.DrainStrategy == nil {
		return piece{}
	}
	return piece{Class: "drain", Text: "drain"}
}

func allocPiece(a *history.Alloc) piece {
	p := piece{Class: "ended", Text: a.ClientStatus, Title: strings.TrimSuffix(a.Status()+": "+a.DesiredDescription, ": ")}
	switch {
	case a.Failed() || a.Lost():
		p.Class = "failed"
	case a.Ended():
	case a.Unknown():
		p.Class = "unknown"
	case !a.Wanted():
		p.Class = "stopping"
	case a.Running():
		p.Class = "running"
	default:
		p.Class = "pending"
	}
	switch {
	case a.Ended():
	case !a.Wanted():
		p.Text = fmt.Sprintf("told to %s, still %s", a.DesiredStatus, a.ClientStatus)
	case a.DesiredTransition.Migrate:
		p.Text += ", to migrate"
	}
	return p
}
