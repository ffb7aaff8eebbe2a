package e2e

import (
	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	. "github.com/nomade2e/nomad-e2e/e2eutil"
)

// VolumeMount is about host volumes, and what tasks see of them.
var VolumeMount = Family{Name: "VolumeMount", Scenarios: []Scenario{
	stickyStaticVolume, singleWriterCrash, addAndRevert, removeMount, changeDestination, readOnly, dataOutlives, missingVolume,
	dynamicVolume, singleWriter, stickyVolumeDrain, stickyHidesMissingVolume, deleteVolumeInUse,
}}

var mounting = Needs{Exec: true, Volumes: true}

var addAndRevert = Scenario{
	Name: "add_and_revert", Core: true,
	Rule:  "Adding a volume mount, or reverting that, replaces the allocation, and the task sees the mounts of its job version.",
	Needs: mounting,
	Run: func(t *T, c *Cluster) {
		job := c.Run("mounts")
		first := job.AwaitDeployed()[0]

		job.Update(Mount("bbb", "/mnt/bbb", false))
		second := job.AwaitDeployed()[0]
		t.Check("replaced").Holds(first.Is("stop"))
		if !t.Check("mount-added").Holds(second.Mounts("/mnt/aaa aaa writable", "/mnt/bbb bbb writable")) {
			return
		}

		job.Revert(0)
		third := job.AwaitDeployed()[0]
		t.Check("replaced").Holds(second.Is("stop"))
		t.Check("mount-removed").Holds(third.Mounts("/mnt/aaa aaa writable"))
	},
}

// checkMounts checks what the task sees after a change to its mounts.
func checkMounts(t *T, c *Cluster, change Option, mounts ...string) {
	job := c.Run("mounts")
	job.AwaitDeployed()
	job.Update(change)
	t.Check("mounts-follow-job").Holds(job.AwaitDeployed()[0].Mounts(mounts...))
}

var removeMount = Scenario{
	Name:  "remove_mount",
	Rule:  "After a volume mount is removed, the task no longer sees the volume.",
	Needs: mounting,
	Run:   func(t *T, c *Cluster) { checkMounts(t, c, Unmount("aaa")) },
}

var changeDestination = Scenario{
	Name:  "change_destination",
	Rule:  "After a mount's destination changes, the task sees the volume there and only there.",
	Needs: mounting,
	Run: func(t *T, c *Cluster) {
		checkMounts(t, c, Mount("aaa", "/mnt/moved", false), "/mnt/moved aaa writable")
	},
}

var readOnly = Scenario{
	Name:  "read_only",
	Rule:  "After a mount is made read_only, the task can read the volume and cannot write to it.",
	Needs: mounting,
	Run: func(t *T, c *Cluster) {
		checkMounts(t, c, Mount("aaa", "/mnt/aaa", true), "/mnt/aaa aaa read-only")
	},
}

var dataOutlives = Scenario{
	Name:  "data_outlives_allocation",
	Rule:  "What a task wrote to a host volume is still there after its allocation has been collected.",
	Needs: Needs{Exec: true, Volumes: true, Disturbs: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("mounts", Named("writer"))
		writer := job.AwaitRunning(1)[0]
		job.Stop()
		writer.Await("complete")
		c.CollectGarbage()
		c.Settle()

		reader := c.Run("mounts", Named("reader")).AwaitRunning(1)[0]
		t.Check("data-kept").Holds(reader.Reported("visitor " + writer.ID))
	},
}

var missingVolume = Scenario{
	Name:  "missing_volume",
	Rule:  "A group that asks for a host volume that no node has is not placed, and waits.",
	Needs: Needs{Volumes: true},
	Run: func(t *T, c *Cluster) {
		job := c.Run("service", Wants(api.VolumeRequest{Source: "aaa"}), Wants(api.VolumeRequest{Source: "missing"}))
		c.Settle()
		t.Check("not-placed").Holds(job.IsBlocked(), job.HasPlaced(0))
	},
}

const (
	writers   = api.HostVolumeAccessModeSingleNodeWriter
	oneWriter = api.HostVolumeAccessModeSingleNodeSingleWriter
)

func dynamicVolumes(clients int) Needs {
	return Needs{Clients: clients, Disturbs: true, Features: []Feature{DynamicHostVolumes}}
}

func wantsSingleWriter(source string) Option {
	return Wants(api.VolumeRequest{Source: source, AccessMode: string(oneWriter), AttachmentMode: string(api.HostVolumeAttachmentModeFilesystem)})
}

var dynamicVolume = Scenario{
	Name:  "dynamic_volume",
	Rule:  "A group runs on the node that has its dynamic host volume, which can be deleted only once the group has ended.",
	Needs: dynamicVolumes(2),
	Run: func(t *T, c *Cluster) {
		volume := c.Client(2).CreateVolume("data", writers)
		job := c.Run("service", Wants(api.VolumeRequest{Source: "data"}), Prefer(c.Client(1), 100))
		if !t.Check("follows-volume").Eventually(job.RunsOn(c.Client(2))) {
			return
		}
		must.Error(t.Check("delete-refused"), volume.Delete())
		job.Stop()
		c.Await(job.Has(1, "complete"))
		must.NoError(t.Check("delete-allowed"), volume.Delete())
	},
}

var singleWriter = Scenario{
	Name:  "single_writer",
	Rule:  "A single-writer volume has one writer at a time; the next runs once the first has ended.",
	Needs: dynamicVolumes(1),
	Run: func(t *T, c *Cluster) {
		c.Client(1).CreateVolume("data", oneWriter)
		first := c.Run("service", Named("first"), wantsSingleWriter("data"))
		first.AwaitRunning(1)
		second := c.Run("service", Named("second"), wantsSingleWriter("data"))
		c.Settle()
		t.Check("second-waits").Holds(second.IsBlocked(), second.HasPlaced(0))
		first.Stop()
		t.Check("second-runs").Eventually(second.Runs(1))
	},
}

// #27613
var stickyVolumeDrain = Scenario{
	Name:  "sticky_volume_drain",
	Rule:  "A replacement gets its sticky volume or waits.",
	Needs: dynamicVolumes(2),
	Run: func(t *T, c *Cluster) {
		c.Client(1).CreateVolume("data", writers)
		c.Client(2).CreateVolume("data", writers)
		job := c.Run("service", Wants(api.VolumeRequest{Source: "data", Sticky: true}), Lingers())
		alloc := job.AwaitDeployed()[0]
		alloc.Node().Drain()
		c.Await(alloc.IsStopping())
		job.Evaluate()
		c.Settle()
		t.Check("waits-for-its-volume").Holds(job.HasPlaced(1))
	},
}

// #28097
var stickyHidesMissingVolume = Scenario{
	Name:  "sticky_hides_missing_volume",
	Rule:  "A node is feasible only if it has all of the group's volumes, sticky or not.",
	Needs: dynamicVolumes(1),
	Run: func(t *T, c *Cluster) {
		c.Client(1).CreateVolume("data", writers)
		job := c.Prepare("service", Wants(api.VolumeRequest{Source: "data", Sticky: true}), Wants(api.VolumeRequest{Source: "missing"}))
		// The bug depends on the order in which the scheduler checks the volumes, so plan many times.
		const tries = 40
		fitting := 0
		for range tries {
			fits, refusal := job.Plan()
			if must.NoError(t, refusal); fits {
				fitting++
			}
		}
		if fitting > 0 {
			t.Check("no-plan-fits").Fatalf("expected no plan to fit a node that lacks a volume; saw %d of %d", fitting, tries)
		}
		job.Update()
		c.Settle()
		t.Check("no-plan-fits").Holds(job.HasPlaced(0))
	},
}

// #27153, #28097
var stickyStaticVolume = Scenario{
	Name: "sticky_static_volume",
	Rule: "Sticky on a static host volume is refused, or its evaluation completes.",
	// It makes some releases' schedulers panic.
	Needs: Needs{Volumes: true, Disturbs: true, Features: []Feature{DynamicHostVolumes}},
	Run: func(t *T, c *Cluster) {
		job, check := c.Prepare("service", Wants(api.VolumeRequest{Source: "aaa", Sticky: true})), t.Check("refused-or-evaluated")
		if refusal := job.TryUpdate(); refusal == nil {
			check.Eventually(job.EvalIs("to be complete", func(e EvalState) bool { return e.Status == api.EvalStatusComplete }))
		}
	},
}

// #27896, #28198
var deleteVolumeInUse = Scenario{
	Name:  "delete_volume_in_use",
	Rule:  "A dynamic host volume that a per_alloc request uses cannot be deleted.",
	Needs: dynamicVolumes(1),
	Run: func(t *T, c *Cluster) {
		volume := c.Client(1).CreateVolume("each[0]", writers)
		c.Run("service", Wants(api.VolumeRequest{Source: "each", PerAlloc: true})).AwaitDeployed()
		t.Check("user-listed").Holds(volume.HasUsers(1))
		if volume.Delete() == nil {
			t.Check("delete-refused").Errorf("expected the deletion of a volume in use to be refused; saw it succeed")
		}
	},
}

// #28301, #28305
var singleWriterCrash = Scenario{
	Name:  "single_writer_crash",
	Rule:  "Scheduling a single-writer volume does not crash the scheduler, whatever else is on the node.",
	Needs: dynamicVolumes(1),
	Run: func(t *T, c *Cluster) {
		c.Client(1).CreateVolume("data", oneWriter)
		unrelated := c.Run("service", Named("unrelated"), Lingers())
		old := unrelated.AwaitDeployed()[0]
		unrelated.Update(GroupNamed("renamed"))
		c.Await(old.IsStopping())

		job := c.Prepare("service", wantsSingleWriter("data"))
		if _, refusal := job.Plan(); refusal != nil {
			t.Check("scheduler-answers").Errorf("expected a plan; saw %.200v", refusal)
		}
		job.Update()
		// From 2.0.5 the job is blocked, on purpose, until the other task has stopped. Its evaluation still completes.
		if !t.Check("scheduler-answers").Eventually(job.EvalIs("to be complete", func(e EvalState) bool { return e.Status == api.EvalStatusComplete })) {
			return
		}
		old.Exit(0)
		t.Check("runs-once-free").Eventually(job.Runs(1))
	},
}
