package invariant

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

var writesKept = Invariant{
	Check: "writes-kept",
	Rule:  "Once settled, each thing that users have set has the value of the last acknowledged write, or of one that overlapped it, whatever has restarted since.",
	Docs:  "api-docs#consistency-modes",
	Kinds: []string{"job", "count", "eligibility", "drain", "node-meta", "variable", "volume", "pause", "scheduler-config"},
	needs: commands,
	settled: func(j *judge, t history.Time) {
		if !j.canSchedule(t) {
			return
		}
		for _, s := range j.settings() {
			j.judgeSetting(s, t)
		}
	},
	due: deadlines.dueNodeUpdates,
}

// settingKey names one thing that a user can set. kind is that of its violation.
type settingKey struct {
	kind string
	job  history.JobKey
	// id is a node's, a volume's or a deployment's. name is a group's, a meta key or a variable's path.
	id, name string
}

// setting has the writes to one thing, in the order of their answers.
type setting struct {
	settingKey
	writes []write
}

// write gives a setting a value, or with unknown, one that we cannot tell.
type write struct {
	command
	value string
}

const unknownValue, noValue = "?", "none"

// settings turns the commands into writes.
func (ix *queries) settings() []*setting {
	if ix.written != nil {
		return ix.written
	}
	byKey := map[settingKey]*setting{}
	for _, state := range ix.Commands {
		c := command{state.Value, state.At}
		if c.Sent <= ix.ReplacedAt {
			continue
		}
		ix.writesOf(c, func(key settingKey, value string) {
			if byKey[key] == nil {
				byKey[key] = &setting{settingKey: key}
				ix.written = append(ix.written, byKey[key])
			}
			byKey[key].writes = append(byKey[key].writes, write{c, value})
		})
	}
	return ix.written
}

// The values of a job. That of a registration is checked against its spec.
const registeredValue, stoppedValue = "registered", "stopped"

func (ix *queries) writesOf(c command, set func(settingKey, string)) {
	setCount := func(group, value string) { set(settingKey{kind: "count", job: c.Job, name: group}, value) }
	switch c.Kind {
	case history.RegisterJob:
		set(settingKey{kind: "job", job: c.Job}, registeredValue)
		for _, group := range history.Value(c.Spec).TaskGroups {
			setCount(history.Value(group.Name), wording.Either(group.Count == nil || c.KeepsCounts, unknownValue, strconv.Itoa(history.Value(group.Count))))
		}
	case history.RevertJob:
		set(settingKey{kind: "job", job: c.Job}, unknownValue)
		if job := ix.Jobs.Get(c.Job).Known(c.answered + lateBy); job != nil {
			for _, group := range job.Spec.TaskGroups {
				setCount(*group.Name, unknownValue)
			}
		}
	case history.ScaleJob:
		for _, group := range c.Groups {
			setCount(group, strconv.Itoa(c.Count))
		}
	case history.StopJob:
		set(settingKey{kind: "job", job: c.Job}, wording.Either(c.Purge, noValue, stoppedValue))
	case history.PauseDeployment:
		set(settingKey{kind: "pause", id: c.ID}, strconv.FormatBool(c.On))
	case history.SetEligibility:
		set(settingKey{kind: "eligibility", id: c.ID}, strconv.FormatBool(c.On))
	case history.DrainNode:
		set(settingKey{kind: "drain", id: c.ID}, strconv.FormatBool(c.On))
		if c.On || c.MarksEligible {
			set(settingKey{kind: "eligibility", id: c.ID}, strconv.FormatBool(!c.On))
		}
	case history.ApplyMeta:
		for _, key := range slices.Sorted(maps.Keys(c.Meta)) {
			set(settingKey{kind: "node-meta", id: c.ID, name: key}, wording.Either(c.Meta[key] == nil, noValue, metaValue(history.Value(c.Meta[key]))))
		}
	case history.PutVariable:
		value := wording.Either(c.Digest == "", noValue, c.Digest)
		set(settingKey{kind: "variable", job: history.JobKey{Namespace: c.Variable.Namespace}, name: c.Variable.Path}, wording.Either(value == history.Unreadable, unknownValue, value))
	case history.CreateVolume, history.DeleteVolume:
		set(settingKey{kind: "volume", id: c.ID}, wording.Either(c.Kind == history.CreateVolume, registeredValue, noValue))
	case history.ConfigureScheduler:
		set(settingKey{kind: "scheduler-config"}, schedulerValue(*c.Scheduler))
	}
}

func metaValue(value string) string { return strconv.Quote(value) }

func schedulerValue(c history.Scheduler) string {
	if c.SchedulerAlgorithm == "" {
		c.SchedulerAlgorithm = api.SchedulerAlgorithmBinpack
	}
	return fmt.Sprintf("%+v", c)
}

// current returns the writes that may be the last to have taken effect by t, and when the earliest of them was sent.
// It returns none if no write has been acknowledged.
func (s *setting) current(t history.Time) (candidates []write, since history.Time) {
	answered := sort.Search(len(s.writes), func(i int) bool { return s.writes[i].answered > t })
	latestSent := history.Time(-1)
	for _, w := range slices.Backward(s.writes[:answered]) {
		if w.answered+grace < latestSent {
			break
		} else if w.Acknowledged {
			latestSent = max(latestSent, w.Sent)
		}
		candidates = append(candidates, w)
	}
	if latestSent < 0 {
		return nil, 0
	}
	candidates = slices.DeleteFunc(candidates, func(w write) bool { return w.over() < latestSent })
	for _, w := range s.writes[answered:min(len(s.writes), answered+maxInFlight)] {
		if w.Sent <= t {
			candidates = append(candidates, w)
		}
	}
	return candidates, slices.MinFunc(candidates, func(a, b write) int { return int(a.Sent - b.Sent) }).Sent
}

// maxInFlight bounds the look for writes to one setting that are still unanswered at a settled moment.
const maxInFlight = 32

func (j *judge) judgeSetting(s *setting, t history.Time) {
	candidates, since := s.current(t)
	if len(candidates) == 0 {
		return
	}
	// What has been looked at since its last write needs another look only if it has changed.
	if s.job.ID != "" && since < j.previousSettled(t) && j.Jobs.Get(s.job) != nil && j.Jobs.Get(s.job).Changed(t) < j.previousSettled(t) {
		return
	}
	now := j.readSetting(s.settingKey, since, t)
	if now.value == unknownValue || slices.ContainsFunc(candidates, func(w write) bool { return j.agrees(w, now.value, t) }) {
		return
	}
	if j.mayHaveDoneAnything(since, t) {
		j.unchecked("a command on a host may have changed %s", now.name)
		return
	}
	j.violate(s.kind, t, now.subject, "%s is %s, though %q set it to %s", now.name, now.value, candidates[0].Kind, candidates[0].value)
}

func (j *judge) agrees(w write, value string, t history.Time) bool {
	switch {
	case w.value == unknownValue:
		return true
	case w.Kind == history.StopJob && value == noValue:
		return true // a stopped job can be collected
	case w.Kind != history.RegisterJob || w.value != registeredValue:
		return w.value == value
	}
	job := j.Jobs.Get(w.Job).At(t)
	if job == nil {
		return true // collection-safe says whether it could be collected
	}
	// commands-obeyed reports a registration that was never stored as it was sent.
	written := j.versionWrittenBy(w.command, t)
	return w.difference(job.Spec, false) == "" || written != nil && written.JobVersion == job.JobVersion
}

// reading is a setting as the history has it. Its value is unknown if Nomad may have changed it by itself.
type reading struct {
	name, value string
	subject     history.Subject
}

func (j *judge) readSetting(key settingKey, since, t history.Time) reading {
	server := ofAgent(j.Servers()[0])
	switch key.kind {
	case "job", "count":
		return j.readJobSetting(key, since, t)
	case "pause":
		if d := j.Deployments.Get(key.id).At(t); d != nil && d.Active() {
			return reading{"the pause of the deployment " + history.Short(d.ID), strconv.FormatBool(isPaused(d)), ofDeployment(d, "", nil)}
		}
	case "variable":
		digest := history.Value(j.Variables.Get(history.VariableKey{Namespace: key.job.Namespace, Path: key.name}).At(t)).Digest
		return reading{"the variable " + key.name, wording.Either(digest == "", noValue, digest), server}
	case "volume":
		if volume := j.Volumes.Get(key.id).Known(t); volume != nil {
			return j.readVolume(volume, since, t)
		}
	case "scheduler-config":
		return reading{"the scheduler's configuration", schedulerValue(history.Value(j.Scheduler.At(t))), server}
	default:
		return j.readNodeSetting(key, since, t)
	}
	return reading{value: unknownValue}
}

func (j *judge) readJobSetting(key settingKey, since, t history.Time) reading {
	s := j.Jobs.Get(key.job)
	job := s.At(t)
	r := reading{"the job " + key.job.ID, unknownValue, ofGroup(groupKey{key.job, key.name}, nil)}
	for _, d := range j.deployments[key.job].during(since-staleness, t) {
		// A deployment that fails can revert the job in the same write.
		if failed, ok := d.When(func(d *history.Deployment) bool { return d.Status == api.DeploymentStatusFailed }); ok && failed >= since && failed <= t && s.Changed(failed) == failed {
			return r
		}
	}
	switch {
	case key.kind == "count":
		if job != nil && job.Spec.LookupTaskGroup(key.name) != nil {
			r.name, r.value = "the count of the group "+key.name+" of "+key.job.ID, strconv.Itoa(history.Value(job.Spec.LookupTaskGroup(key.name).Count))
		}
	case job == nil:
		r.value = noValue
	case job.Stop:
		r.value = stoppedValue
	default:
		r.value = fmt.Sprint("running at version ", job.Version)
	}
	return r
}

// settledNode returns a node that has existed since a write, and has not been replaced by a wipe.
func (j *judge) settledNode(id string, since, t history.Time) *history.Node {
	s := j.Nodes.Get(id)
	if !s.Always(since, t, func(*history.Node) bool { return true }) || j.abandoned(s, t) {
		return nil
	}
	return s.At(t)
}

func (j *judge) readVolume(volume *history.Volume, since, t history.Time) reading {
	r := reading{"the volume " + volume.Name, unknownValue, ofAgent(j.nodeName(volume.NodeID))}
	if node := j.settledNode(volume.NodeID, since, t); node != nil && j.connected(node.ID, t, t) && !j.ranOutOfDisk(node.Name, since, t) {
		switch listed, offered := j.Volumes.Get(volume.ID).At(t) != nil, node.HostVolumes[volume.Name].ID == volume.ID; {
		case listed != offered && t < since+metaLag+grace: // the client has yet to send its node
		case listed != offered:
			r.value = wording.Either(listed, "listed, and not on its node", "on its node, and not listed")
		case listed:
			r.value = registeredValue
		default:
			r.value = noValue
		}
	}
	return r
}

func (ix *queries) ranOutOfDisk(host string, from, to history.Time) bool {
	return slices.ContainsFunc(ix.faults.during(from, to), func(f *history.FaultSpan) bool { return f.Host == host && f.DiskFull })
}

func (j *judge) readNodeSetting(key settingKey, since, t history.Time) reading {
	node := j.settledNode(key.id, since, t)
	if node == nil {
		return reading{value: unknownValue}
	}
	r := reading{subject: ofAgent(node.Name), value: unknownValue}
	drainsItself := j.Settings.Get(node.Name).Ever(since, t, func(s *history.Settings) bool { return s.DrainOnShutdown != nil }) && j.agentDisturbed(node.Name, since, t)
	switch value, set := node.Meta[key.name]; {
	case key.kind == "node-meta":
		// The client holds it, and tells the servers within a few seconds.
		if r.name = "the meta key " + key.name + " of " + node.Name; j.connected(node.ID, t, t) && !j.ranOutOfDisk(node.Name, since, t) {
			r.value = wording.Either(set, metaValue(value), noValue)
		}
	case drainsItself:
	case key.kind == "eligibility":
		r.name, r.value = "the eligibility of "+node.Name, strconv.FormatBool(node.SchedulingEligibility == api.NodeSchedulingEligible)
	case isDraining(node) || history.Value(node.LastDrain).Status != api.DrainStatusComplete:
		r.name, r.value = "the drain of "+node.Name, strconv.FormatBool(isDraining(node))
	}
	return r
}

// metaLag is how long a client may gather changes to its node before it sends them.
const metaLag = 5 * time.Second

// dueNodeUpdates waits for the servers to hear of what a command has changed on a client.
func (ix deadlines) dueNodeUpdates(t history.Time) (due []Pending) {
	for _, c := range ix.commandsDuring(history.ApplyMeta, t-metaLag-grace, t) {
		if node := ix.Nodes.Get(c.ID).At(t); node != nil && c.Acknowledged && ix.connected(c.ID, t, t) {
			for key, value := range c.Meta {
				if !ix.Nodes.Get(c.ID).Ever(c.Sent, t, func(n *history.Node) bool {
					has, set := n.Meta[key]
					return set == (value != nil) && has == history.Value(value)
				}) {
					due = append(due, Pending{What: node.Name + " to report its new meta", By: c.answered + metaLag + grace})
				}
			}
		}
	}
	return due
}
