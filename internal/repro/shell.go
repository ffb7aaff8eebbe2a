package repro

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

const (
	// shellMargin is added to each wait, since a shell cannot tell when a cluster has settled. More would let timers run out
	// that the next step was to come before.
	shellMargin = 500 * time.Millisecond
	// reconnectMargin is added to the first wait after a fault is undone. Nothing prompts a plain client to call its servers again.
	reconnectMargin = 20 * time.Second
)

// Public has a run of the script keep its free text, for a report that includes the whole file anyway.
func (s *Script) Public() { s.ours = true }

// Shell returns the steps that a run took as lines for bash. They use what the set-up of an exported report defines.
func (s *Script) Shell(log *history.Log) string {
	w := &shellWriter{log: log, picked: pickedBy(s.Steps)}
	marks := log.MarksOf(history.Step)
	for _, step := range s.Steps {
		first := slices.IndexFunc(marks, func(m history.State[history.Mark]) bool {
			return strings.HasPrefix(m.Value.Text, fmt.Sprint(StepMark, step.Line, ":"))
		})
		switch {
		case step.Action == Together{}:
			w.together = []string{}
		case step.Action == End{} && len(w.together) > 0:
			w.lines = append(w.lines, "(  # all at once", "  "+strings.Join(w.together, " &\n  ")+" &", "  wait", ")")
			fallthrough
		case step.Action == End{}:
			w.together = nil
		case first >= 0:
			w.took = log.End - marks[first].At
			if next := slices.IndexFunc(marks[first+1:], func(m history.State[history.Mark]) bool { return strings.HasPrefix(m.Value.Text, StepMark) }); next >= 0 {
				w.took = marks[first+1+next].At - marks[first].At
			}
			w.write(step.Action)
		}
	}
	if _, waits := w.last.(Settle); !waits {
		w.write(Settle{})
	}
	return strings.Join(w.lines, "\n") + "\n"
}

type shellWriter struct {
	log    *history.Log
	picked map[string]bool
	lines  []string
	// together is nil outside of that block.
	together []string
	// took is how long the step at hand took in the run.
	took time.Duration
	last Action
	// disturbed is set from the end of a fault until the next wait, and moved from any until a server has been chosen again.
	disturbed, moved bool
	// cutBy has the hosts that drop a host's packets, where a partition names it as a peer.
	cutBy map[string][]string
}

func (w *shellWriter) add(format string, args ...any) {
	w.lines = append(w.lines, fmt.Sprintf(format, args...))
}

func (w *shellWriter) write(action Action) {
	if _, isFault := action.(Do); !isFault && w.moved && len(w.log.Servers()) > 1 {
		w.add("choose_server")
		w.moved = false
	}
	switch w.last = action; a := action.(type) {
	case Nomad:
		if w.together != nil {
			w.together = append(w.together, w.command(a))
		} else {
			w.add("%s%s", w.command(a), outcomeNote(a.Outcome))
		}
	case On:
		w.add("%s%s", w.command(a), outcomeNote(a.Outcome))
	case Expect:
		w.wait()
		w.add("%s  # should %s %s", w.command(a.Command), wording.Either(a.Not, "not match", "match"), a.Pattern)
	case Do:
		w.add("# %s", a)
		w.fault(a)
	case AwaitNode:
		w.add(`until [ "$(node %s Status)" = %s ]; do sleep 1; done`, w.host(a.Host), a.Status)
	case AwaitAllocs:
		w.add(`until [ "$(allocs %s | grep -c ' %s$')" = %d ]; do sleep 1; done`, w.word(a.Job.text()), a.Status, a.Count)
	case Pick:
		w.pick(a)
	case Settle:
		w.wait()
	case Sleep:
		w.add("sleep %g", a.For.Seconds())
	}
}

func outcomeNote(o Outcome) string {
	return map[Outcome]string{Fails: "  # should fail", Either: "  # may fail"}[o]
}

func (w *shellWriter) wait() {
	long := w.took + shellMargin + wording.Either(w.disturbed, reconnectMargin, 0)
	w.add("sleep %.0f  # until nothing more happens", math.Ceil(long.Seconds()))
	w.disturbed = false
}

// word quotes a text for the shell, apart from the file's variables.
func (w *shellWriter) word(text string) string {
	const mark = "\x00" // Parse refuses it in a file
	parts := strings.Split(substitute(text, func(name string) (string, bool) {
		if slices.ContainsFunc(w.log.Hosts, func(h history.Host) bool { return h.Name == name && !h.Server }) {
			return mark + `"$(node ` + name + ` ID)"` + mark, true
		}
		return mark + `"$` + name + `"` + mark, w.picked[name]
	}), mark)
	for i := 0; i < len(parts); i += 2 {
		if parts[i] != "" || len(parts) == 1 {
			parts[i] = wording.Quote(parts[i])
		}
	}
	return strings.Join(parts, "")
}

// host returns a host's name, or the variable that holds it.
func (w *shellWriter) host(word Word) string {
	name := strings.Trim(word.text(), "${}")
	return wording.Either(w.picked[name] && name != word.text(), "${"+name+"_host}", name)
}

func (w *shellWriter) command(c Command) string {
	if on, ok := c.(On); ok {
		return "on " + w.host(on.Host) + " sh -c " + w.word(strings.ReplaceAll(on.script(), "@DIR@", `"$EXTRA_DIR"`))
	}
	words := []string{"nomad"}
	for _, arg := range c.(Nomad).Args {
		words = append(words, w.word(arg.text()))
	}
	return strings.Join(words, " ")
}

func (w *shellWriter) pick(a Pick) {
	of, variables, command := w.word(a.Of.text()), a.Name, ""
	switch a.Kind {
	case Alloc:
		command = "oldest " + of + " | cut -d' ' -f3"
	case Node:
		variables, command = a.Name+" "+a.Name+"_host", "oldest "+of+" | cut -d' ' -f4,5"
	case Deployment:
		command = "nomad job deployments -latest -t '{{.ID}}{{println}}' " + of
	case Volume:
		command = "nomad volume status -type host -verbose | awk -v name=" + of + " '$2 == name {print $1}'"
	case Leader, Follower:
		variables, command = a.Name+" "+a.Name+"_host", fmt.Sprintf(`nomad operator raft list-peers | awk '$4 == "%s" {sub(/[.].*/, "", $1); print $1, $1}'`, a.Kind)
	}
	w.add(`until read -r %s < <(%s) && [ -n "$%s" ]; do sleep 1; done`, variables, command, a.Name)
}

func (w *shellWriter) fault(a Do) {
	o, _ := a.options()
	host := w.host(a.Host)
	w.disturbed, w.moved = w.disturbed || a.Verb.Story == "" || a.Verb.UndoAtOnce, true
	if a.Verb == fault.Partition {
		w.partition(host, o)
		return
	}
	line := strings.ReplaceAll(a.Verb.Shell, "HOST", host)
	if o.Release != "" {
		line += " " + wording.Quote(ProgramFor(o.Release))
	}
	w.add("%s", line)
	if a.Verb == fault.Heal {
		for _, other := range w.cutBy[host] {
			w.add("%s", strings.ReplaceAll(a.Verb.Shell, "HOST", other))
		}
	}
}

// ProgramFor returns the name by which an exported report calls a release, or the path that was given in place of one.
func ProgramFor(release string) string {
	return wording.Either(strings.Contains(release, "/"), release, "nomad-"+release)
}

func (w *shellWriter) partition(host string, o fault.Options) {
	var peers []string
	for _, peer := range o.Peers {
		name := w.host(Word(peer))
		if peers = append(peers, name); w.cutBy == nil {
			w.cutBy = map[string][]string{}
		}
		w.cutBy[name] = append(w.cutBy[name], host)
	}
	if servers := w.log.Servers(); peers == nil {
		for _, h := range w.log.Hosts {
			// The only server is cut off from the clients.
			if h.Name != host && (h.Server || slices.Equal(servers, []string{host})) {
				peers = append(peers, h.Name)
			}
		}
	}
	matches := []string{""}
	if port := fault.Port(o.Port); port != 0 {
		matches = []string{fmt.Sprint(" -p tcp -m multiport --ports ", port), fmt.Sprint(" -p udp -m multiport --ports ", port)}
	}
	loss := wording.Either(o.Loss > 0, fmt.Sprint(" -m statistic --mode random --probability ", o.Loss), "")
	for _, peer := range peers {
		for _, match := range matches {
			if !o.Outbound {
				w.add("on %s iptables -A INPUT -i eth0 -s ${ADDRESSES[%s]}%s%s -j DROP", host, peer, match, loss)
			}
			if o.Outbound || o.BothWays {
				w.add("on %s iptables -A OUTPUT -o eth0 -d ${ADDRESSES[%s]}%s%s -j DROP", host, peer, match, loss)
			}
		}
	}
}
