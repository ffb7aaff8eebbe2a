package verdict

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/cause"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// otherBugs has, for each cause, an edit that turns a history of its defect into one of another bug under the same check.
var otherBugs = map[string]edit{
	"":                                       checks(func(b *history.Breach) { b.Kind = "too-many" }),
	"renamed-group-has-no-predecessor":       predecessorNotAwaited,
	"queued-sibling-has-no-predecessor":      predecessorNotAwaited,
	"canary-has-no-predecessor":              predecessorNotAwaited,
	"freed-when-told-to-stop":                predecessorNotAwaited,
	"moving-sibling-has-another-predecessor": predecessorNotAwaited,
	"freed-when-one-task-fails":              clientStatus("failed", "complete"),
	"freed-when-purged":                      nothingDeleted,
	"system-update-collides-with-itself":     outOfMemory,
	"shared-port-fails-update-in-place":      allocs(func(a *history.Alloc) { a.AllocatedResources.Shared.Ports = nil }),
	"port-collision-not-counted":             outOfMemory,
	"dynamic-range-of-one-port":              nodes(func(n *history.Node) { n.NodeResources.MaxDynamicPort += 1000 }),
	"cores-chosen-afresh":                    allocs(func(a *history.Alloc) { a.EvalID = "never updated" }),

	"replaced-before-client-reports":             clientStatus("unknown", "running"),
	"failed-replacement-preferred":               clientStatus("unknown", "running"),
	"failed-chain-preferred":                     clientStatus("unknown", "running"),
	"rescheduled-while-original-reconnects":      clientStatus("unknown", "running"),
	"heartbeat-expires-at-return":                nodeStatus("initializing", "ready"),
	"original-not-linked":                        allocs(func(a *history.Alloc) { a.NextAllocation = cmp.Or(a.NextAllocation, "linked") }),
	"failed-replacement-of-unknown":              clientStatus("unknown", "lost"),
	"failed-after-reconnect":                     clientStatus("unknown", "running"),
	"failed-before-running-again":                clientStatus("pending", "running"),
	"failed-sibling-in-disconnect-plan":          clientStatus("failed", "complete"),
	"replacement-of-unknown-lost":                allocs(func(a *history.Alloc) { a.PreviousAllocation = "" }),
	"system-update-ignores-failed-deployment":    allocs(func(a *history.Alloc) { a.DeploymentID = cmp.Or(a.DeploymentID, "another") }),
	"failed-system-deployment-stays-current":     without(func(r history.Record) bool { return r.Deployment != nil && r.Deployment.JobVersion > 0 }),
	"health-watched-from-stale-copy":             without(func(r history.Record) bool { return r.Alloc != nil && r.Alloc.Version.Version == 0 }),
	"replaced-at-once":                           each(replacedLater),
	"replace-false-without-lost-after":           groups(func(g *api.TaskGroup) { g.Disconnect.LostAfter = new(time.Hour) }),
	"failed-alloc-subtracted-from-property":      clientStatus("failed", "complete"),
	"timeout-evaluation-before-expiry":           triggeredBy("node-update"),
	"unknown-replacement-found-no-room":          alwaysRoom,
	"unknown-stopped-during-canary":              alwaysRoom,
	"replaced-unknown-counted-in-update":         rollouts(func(r *history.Rollout) { r.DesiredTotal++ }),
	"replaced-unknown-counted-in-scaling":        groups(func(g *api.TaskGroup) { *g.Count *= *g.Count }),
	"lost-found-no-room-during-canary":           alwaysRoom,
	"lost-found-no-room-after-failed-deployment": alwaysRoom,
	"lost-placement-taken-by-failed":             allocs(func(a *history.Alloc) { a.PreviousAllocation = "" }),
	"unknown-given-new-version":                  alwaysRoom,
	"stop-after-during-canary":                   noDisconnectBlock,
	"stop-after-on-disconnected-node":            nodeStatus("disconnected", "down"),
	"first-reschedule-found-no-room":             alwaysRoom,
	"failed-as-deployment-succeeds":              allocs(func(a *history.Alloc) { a.DeploymentStatus.Healthy = nil }),
	"finished-alloc-marked-lost":                 nodeStatus("disconnected", "down"),
	"killed-lost-alloc-counts-as-done":           clientStatus("lost", "running"),

	"purge-missed-by-client":                    noFaults,
	"collection-missed-by-client":               inEach(func(r history.Record) *history.Remains { return r.Remains }, func(r *history.Remains) { r.Folder = true }),
	"stop-after-with-several-allocs":            without(func(r history.Record) bool { return r.Alloc != nil && strings.HasSuffix(r.Alloc.Name, "[1]") }),
	"stop-after-waits-for-deregistration":       noServices,
	"service-fails-at-restart-while-cut-off":    noServices,
	"stop-taken-for-reconnect":                  clientStatus("unknown", "running"),
	"reconnect-saved-without-job":               clientStatus("unknown", "running"),
	"services-deleted-with-down-node":           nodeStatus("down", "disconnected"),
	"sysbatch-never-unknown":                    jobs(func(j *api.Job) { j.Type = new("batch") }),
	"finished-alloc-keeps-node-disconnected":    noDisconnectBlock,
	"predecessor-stopping-on-disconnected-node": nodeStatus("disconnected", "down"),
	"disk-copy-from-silent-node":                groups(func(g *api.TaskGroup) { g.EphemeralDisk = nil }),

	"purged-unknown-counted-as-migrating":   rollouts(func(r *history.Rollout) { r.DesiredTotal-- }),
	"unknown-marked-by-drain":               clientStatus("unknown", "running"),
	"gone-when-told-to-stop":                allocs(func(a *history.Alloc) { a.DesiredStatus = "run" }),
	"marked-allocs-counted-as-healthy":      groups(func(g *api.TaskGroup) { *g.Count += 2 }),
	"sysbatch-not-watched-by-drainer":       jobs(func(j *api.Job) { j.Type = new("batch") }),
	"purged-job-dropped-by-drainer":         completedInstead,
	"lost-job-dropped-by-drainer":           clientStatus("lost", "running"),
	"stopping-when-drain-began":             wantedUntilEnded,
	"stopping-when-leader-changed":          wantedUntilEnded,
	"ended-while-drainer-marks":             allocs(func(a *history.Alloc) { a.DesiredTransition.Migrate = false }),
	"forced-drain-waits-for-another":        nodes(onlyForcedDrains),
	"drained-batch-migrated":                nodes(onlyForcedDrains),
	"drained-batch-replaced-on-node-update": triggeredBy("job-register"),

	"mounts-changed-in-place":            allocs(func(a *history.Alloc) { a.Version.Version = 1 }),
	"wildcard-datacenter-is-destructive": jobs(func(j *api.Job) { j.Datacenters = []string{"dc1"} }),
	"affinity-change-is-destructive": jobs(func(j *api.Job) {
		j.Affinities, j.Spreads, j.TaskGroups[0].Affinities, j.TaskGroups[0].Spreads = nil, nil, nil, nil
	}),
	"old-version-placed-in-new-datacenters": nodes(func(n *history.Node) { n.Datacenter = strings.Replace(n.Datacenter, "dc2", "dc3", 1) }),
	"sticky-disk-keeps-node":                groups(func(g *api.TaskGroup) { g.EphemeralDisk = nil }),
	"check-not-interpolated":                plainCheck,
	"check-not-interpolated-after-update":   plainCheck,
	"restart-policy-changed-in-place":       groups(func(g *api.TaskGroup) { g.Tasks[0].RestartPolicy = nil }),
	"lifecycle-changed-in-place":            groups(func(g *api.TaskGroup) { g.Tasks[1].Lifecycle = nil }),
	"failed-surplus-counted-as-updates":     clientStatus("failed", "running"),
	"unknown-chain-takes-index-zero":        allocs(func(a *history.Alloc) { a.PreviousAllocation = "" }),
	"canary-index-given-again":              allocs(func(a *history.Alloc) { a.DeploymentStatus.Canary = false }),
	"progress-deadline-runs-while-paused":   inEach(func(r history.Record) *history.Deployment { return r.Deployment }, func(d *history.Deployment) { d.StatusDescription = "" }),

	"status-from-evaluations-of-longer-id": evals(func(e *history.Eval) { e.JobID = strings.Replace(e.JobID, "tally-", "other-", 1) }),
	"stable-version-made-current":          without(func(r history.Record) bool { return r.Command != nil }),
	"check-index-checked-too-early": each(func(r *history.Record) {
		if r.Command != nil {
			r.Command.Sent = r.At
		}
	}),
	"change-signal-while-restarting":      groups(func(g *api.TaskGroup) { g.Tasks[0].Templates[0].ChangeMode = new("restart") }),
	"new-leader-forces-launch":            noFaults,
	"destroys-blocked-by-shutdown-delays": groups(func(g *api.TaskGroup) { g.Tasks[0].ShutdownDelay = 0 }),
	"group-field-not-in-diff": jobs(func(j *api.Job) {
		j.TaskGroups[0].Meta = map[string]string{"version": fmt.Sprint(history.Value(j.Version))}
	}),
	"migrate-not-in-diff": jobs(func(j *api.Job) {
		j.TaskGroups[0].Meta = map[string]string{"version": fmt.Sprint(history.Value(j.Version))}
	}),
	"start-overwritten-by-metrics":     inEach(func(r history.Record) *history.Inspection { return r.Inspection }, func(i *history.Inspection) { i.LogsReadable = new(false) }),
	"canaries-capped-at-count":         groups(func(g *api.TaskGroup) { g.Update.Canary = g.Count }),
	"check-id-changed-by-upgrade":      groups(func(g *api.TaskGroup) { g.Services = nil }),
	"scaling-policy-taken-by-child":    jobs(func(j *api.Job) { j.ParentID = nil }),
	"network-of-another-group-checked": groups(func(g *api.TaskGroup) { g.Networks = nil }),
	"executor-dies-of-sigpipe":         groups(func(g *api.TaskGroup) { g.Tasks[0].Driver = "raw_exec" }),
	"namesake-counted-as-own":          without(func(r history.Record) bool { return r.Alloc != nil && r.Alloc.Namespace == "team" }),
	"spread-remainder-given-to-each":   groups(func(g *api.TaskGroup) { g.Spreads[0].SpreadTarget[0].Percent = 100 }),

	"system-stays-in-dropped-datacenter":     jobs(func(j *api.Job) { j.Datacenters = []string{"dc1"} }),
	"no-system-evaluation-when-eligible":     evaluatedForNothing,
	"no-system-evaluation-when-disconnected": evaluatedForNothing,
	"filtered-nodes-counted-as-failures":     outOfMemory,
	"null-group-in-system-deployment":        jobs(func(j *api.Job) { j.TaskGroups = j.TaskGroups[:1] }),
	"plan-overwrites-healthy-count":          rollouts(func(r *history.Rollout) { r.HealthyAllocs = 0 }),
	"plan-overwrites-deployment-status":      without(func(r history.Record) bool { return r.Eval != nil }),
	"any-evaluation-ends-stagger":            triggeredBy("rolling-update"),
	"sysbatch-success-collected":             nothingDeleted,
	"old-clients-report-no-system-health":    allocs(func(a *history.Alloc) { a.DeploymentStatus.Healthy = new(true) }),
	"failure-wakes-own-blocked-evaluation":   triggeredBy("alloc-failure"),
	"reconnect-update-finds-node-full":       nodes(func(n *history.Node) { n.NodeResources.Memory.MemoryMB *= 10 }),

	"secrets-not-remounted":             noFaults,
	"change-script-after-agent-restart": groups(func(g *api.TaskGroup) { g.Tasks[0].Templates[0].ChangeMode = new("noop") }),
	"shutdown-cuts-drain-short": each(func(r *history.Record) {
		if r.Agent != nil && r.Agent.Kind == history.AgentExited {
			r.Agent.Detail = "exit status 0"
		}
	}),
	"plan-applied-after-purge": without(func(r history.Record) bool { return r.Gone != nil && r.Gone.Kind == history.KindJob }),

	"volume-creation-wakes-nothing":      evals(func(e *history.Eval) { e.FailedTGAllocs = nil }),
	"claim-release-wakes-nothing":        noCalls(history.ControllerUnpublish),
	"topology-must-be-equal":             nodes(func(n *history.Node) { delete(n.CSINodePlugins["e2e"].NodeInfo.AccessibleTopology.Segments, "host") }),
	"system-job-evaluated-before-plugin": groups(func(g *api.TaskGroup) { g.Volumes = nil }),
	"node-calls-not-serialised": without(func(r history.Record) bool {
		return r.Storage != nil && (!r.Storage.Done || r.Storage.Method == history.NodeStage)
	}),
	"controller-calls-not-serialised": without(func(r history.Record) bool {
		return r.Storage != nil && (!r.Storage.Done || r.Storage.Method == history.ControllerPublish)
	}),
	"unstaged-under-new-mount":          noCalls(history.NodeUnstage),
	"ineligible-controllers-unused":     nodes(func(n *history.Node) { n.SchedulingEligibility = "eligible" }),
	"plugin-not-awaited-at-restart":     groups(func(g *api.TaskGroup) { g.Volumes = nil }),
	"claim-before-plugin-reported":      nodes(func(n *history.Node) { n.CSINodePlugins = map[string]history.CSIPlugin{"e2e": {Healthy: true}} }),
	"claim-wait-ignores-stop":           groups(func(g *api.TaskGroup) { g.Volumes = nil }),
	"volume-users-forgotten":            without(func(r history.Record) bool { return r.Agent != nil }),
	"claim-ends-when-told-to-stop":      allocs(func(a *history.Alloc) { a.DesiredStatus = "run" }),
	"namespace-busy-at-unmount":         inEach(func(r history.Record) *history.Remains { return r.Remains }, func(r *history.Remains) { r.Address = r.Namespace }),
	"claim-dropped-with-collected-node": without(func(r history.Record) bool { return r.Gone != nil && r.Gone.Kind == history.KindNode }),
	"claim-on-collected-node":           without(func(r history.Record) bool { return r.Gone != nil && r.Gone.Kind == history.KindNode }),
	"claim-collection-denied":           downNodeCollected,
	"unmount-given-up": without(func(r history.Record) bool {
		return r.Remains != nil || r.Gone != nil && r.Gone.Kind == history.KindAlloc
	}),
	"detached-after-failed-unmount":     without(func(r history.Record) bool { return r.Exit != nil || r.Storage != nil && r.Storage.Trouble != "" }),
	"stale-detach-after-attach":         noCalls(history.ControllerPublish),
	"detached-under-stopping-neighbour": noCalls(history.NodeUnpublish),
	"detach-skipped-without-controller": controllersHealthy,
	"attach-skipped-without-controller": controllersHealthy,
	"container-started-unsaved":         noFaults,
	"claim-of-purged-job-released":      without(func(r history.Record) bool { return r.Gone != nil && r.Gone.Kind == history.KindJob }),
	"pause-container-forgotten":         noFaults,
	"address-kept-across-reboot":        noFaults,
	"pause-container-has-new-network":   noFaults,
	"namespace-file-trusted":            without(func(r history.Record) bool { return r.Command != nil }),
	"network-status-not-saved": allocs(func(a *history.Alloc) {
		for _, task := range a.TaskStates {
			for i := range task.Events {
				task.Events[i].DisplayMessage = ""
			}
		}
	}),

	"sticky-claim-ignored":                volumes(func(v *api.VolumeRequest) { v.Sticky = false }),
	"sticky-on-static-volume":             volumes(func(v *api.VolumeRequest) { v.Sticky = false }),
	"per-alloc-use-not-counted":           volumes(func(v *api.VolumeRequest) { v.PerAlloc = false }),
	"neighbour-without-group":             inEach(func(r history.Record) *history.AgentEvent { return r.Agent }, func(e *history.AgentEvent) { e.Function = "feasible.checkConstraint" }),
	"two-writers-on-single-writer-volume": volumes(func(v *api.VolumeRequest) { v.AccessMode = "single-node-writer" }),
}

var wantedUntilEnded = allocs(func(a *history.Alloc) {
	if !a.Ended() {
		a.DesiredStatus = "run"
	}
})

var controllersHealthy = nodes(func(n *history.Node) {
	if n.Status = "ready"; !n.CSIControllerPlugins["e2e"].Healthy {
		n.CSIControllerPlugins = map[string]history.CSIPlugin{"e2e": {Healthy: true}}
	}
})

func TestEachEntryAcceptsOnlyItsOwnDefect(t *testing.T) {
	ours, err := LoadDefects("", nil)
	must.NoError(t, err)
	judge := Judge{Defects: ours}
	paths, err := filepath.Glob("../../testdata/defects/*.jsonl.gz")
	must.NoError(t, err)

	shown := map[int]bool{}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			header, records := readRecords(t, path)
			log := logOf(header, records)
			r := judge.decideOrphan(log)
			must.Eq(t, Known, r.Verdict, must.Sprint(r))

			for i, d := range ours {
				inForce := d.Releases.Contains(release.Version(header.Nomad)) && d.names(header.Scenario)
				if !inForce || !slices.ContainsFunc(r.Violations, func(v Violation) bool { return *v.Known == d.Note }) {
					continue
				}
				shown[i] = true
				_, records := readRecords(t, path)
				other := judge.decideOrphan(logOf(header, otherBugs[d.Cause](records)))
				test.Eq(t, Fail, other.Verdict, test.Sprint(d.Cause))
				test.True(t, slices.ContainsFunc(other.Violations, func(v Violation) bool { return v.Known == nil && d.hasCheck(v.Check) }), test.Sprint(d.Cause, other.Violations))
			}

			// An invariant's violation is recognised by its cause, whatever the scenario is called. So is what check: own accepts.
			header.Scenario = "Generated/anything"
			for i, v := range judge.decideOrphan(logOf(header, records)).Violations {
				anywhere := slices.ContainsFunc(ours, func(d Defect) bool { return d.Note == *r.Violations[i].Known && slices.Contains(d.Checks, OwnChecks) })
				test.Eq(t, v.Own() && !anywhere, v.Known == nil, test.Sprint(v))
			}
		})
	}
	for i, d := range ours {
		test.True(t, shown[i], test.Sprintf("no history in testdata/defects shows %q on %s", d.Reason, d.Releases))
	}
	for _, name := range cause.Names() {
		test.True(t, slices.ContainsFunc(ours, func(d Defect) bool { return d.Cause == name }), test.Sprintf("no entry has the cause %s", name))
	}
}

// The scheduler's known panic must not excuse a client's, which ends the run.
func TestAKnownPanicExcusesNoOther(t *testing.T) {
	ours, err := LoadDefects("", nil)
	must.NoError(t, err)
	header, records := readRecords(t, "../../testdata/defects/single_writer_crash-1.11.3.jsonl.gz")
	last := len(records) - 1
	records = slices.Insert(records, last,
		history.Record{At: records[last].At, Agent: &history.AgentEvent{Host: "c1", Kind: history.AgentPanicked, Detail: "panic: boom", Function: "client.(*Client).run"}},
		history.Record{At: records[last].At, Mark: &history.Mark{Kind: history.Abandoned, Text: "the agent c1 ended by itself"}})
	r := Judge{Defects: ours}.decideOrphan(logOf(header, records))
	must.Eq(t, Fail, r.Verdict)
	unlisted := slices.DeleteFunc(r.Violations, func(v Violation) bool { return v.Known != nil })
	must.Len(t, 1, unlisted)
	must.Eq(t, "crash c1 client client.(*Client).run", fmt.Sprint(unlisted[0].Kind, " ", unlisted[0].Agent, " ", unlisted[0].Role, " ", unlisted[0].Function))
}

// A listed race that undoes an update leaves its scenario with no verdict. An update that is lost in another way fails it.
func TestAnUpdateUndoneByAListedRace(t *testing.T) {
	ours, err := LoadDefects("", nil)
	must.NoError(t, err)
	judge := Judge{Defects: ours}
	header, records := readRecords(t, "testdata/update_undone-1.11.3.jsonl.gz")
	r := judge.decideOrphan(logOf(header, records))
	must.Eq(t, Error, r.Verdict)
	must.True(t, slices.ContainsFunc(r.Violations, func(v Violation) bool { return v.Check == "writes-kept" }))

	neverStored := without(func(r history.Record) bool { return r.Job != nil && r.Job.Version == 1 })
	r = judge.decideOrphan(logOf(header, neverStored(records)))
	must.Eq(t, Fail, r.Verdict)
	must.True(t, slices.ContainsFunc(r.Violations, func(v Violation) bool { return v.Check == "writes-kept" && v.Known == nil }))
}

func readRecords(t *testing.T, path string) (header history.Header, records []history.Record) {
	t.Helper()
	file, err := os.Open(path)
	must.NoError(t, err)
	defer file.Close()
	text, err := gzip.NewReader(file)
	must.NoError(t, err)
	decoder := json.NewDecoder(text)
	must.NoError(t, decoder.Decode(&header))
	for {
		var r history.Record
		if err := decoder.Decode(&r); errors.Is(err, io.EOF) {
			return header, records
		} else {
			must.NoError(t, err)
		}
		records = append(records, r)
	}
}

func logOf(header history.Header, records []history.Record) *history.Log {
	log := history.NewLog(header)
	for _, r := range records {
		log.Add(r)
	}
	return log
}
