//go:build linux

package integration

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobfeature"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// Each file sees for itself that a fault does what it says, and no more.
func TestFaultsTakeEffect(t *testing.T) {
	t.Parallel()
	knock := func(host, port string) string {
		return "on " + host + " timeout 1 bash -c \": </dev/tcp/$(cat /run/nomad/extra/s1)/" + port + "\"\n"
	}
	const findServer = "on c1 grep -oP '(?<=servers    = \\[\")[0-9.]+' $CONFIG_DIR/agent.hcl >@DIR@/s1\n"
	files := map[string]string{
		"port": findServer + "partition c1 port serf\n! " + knock("c1", "4648") + knock("c1", "4647") + knock("c1", "4646") +
			"partition s1 from c1 port rpc\nawait node c1 down\n" + knock("c1", "4646") + "heal c1\nawait node c1 ready\n" + knock("c1", "4648"),
		"disk": `
nomad job run web.hcl
fill-disk c1
expect 'No space left' on c1 echo text >$DATA_DIR/file; /bin/echo text >$DATA_DIR/file
on c2 echo text >$DATA_DIR/file
on c1 echo text >@DIR@/file
free-disk c1
on c1 echo text >$DATA_DIR/file`,
		"reload": `
on c1 'echo "log_level = \"WARN\"" >$CONFIG_DIR/quiet.hcl'
kill s1
start s1
reload s1
reload c1
reload c1
await node c1 ready`,
		"wipe": `cluster clients=dc1
nomad job run web.hcl
pick old node web
stop c1
wipe c1
! on c1 ls $DATA_DIR/*
start c1
! on c1 test $old = $c1
await allocs web 1 lost
await allocs web 1 running`,
		"restore": `cluster clients=dc1 with=acl
nomad job run web.hcl
settle
nomad operator snapshot save before.snap
nomad job stop web
await allocs web 1 complete
nomad namespace apply team
nomad job run launcher.hcl
settle
nomad operator snapshot restore before.snap
await allocs web 1 running
! nomad job status -namespace team launcher
settle
kill s1
wipe s1
start s1
! nomad job status web
stop c1
start c1
nomad job run web.hcl`,
		"restart_from_snapshot": `cluster clients=dc1
nomad job run web.hcl
settle
nomad operator snapshot save now.snap
kill s1
start s1
nomad job stop web`,
		"new_cluster_with_acls": `cluster clients=dc1 with=acl
stop c1
kill s1
wipe s1
start s1
start c1
await node c1 ready
on s1 nomad job status`,
		"together": `cluster servers=3 clients=dc1
pick f follower
pick l leader
! on c1 test $f = $l
together
nomad job run web.hcl
nomad namespace apply team
[<1.0] nomad job status nothing
! nomad job stop nothing
end
expect team on $f nomad namespace list
! expect ^absent$ on c1 ls /`,
	}
	if os.Geteuid() == 0 {
		files["reboot"] = `cluster clients=dc1
nomad job run web.hcl
pick a alloc web
on c1 echo text >$DATA_DIR/alloc/$a/web/secrets/file; echo text >$DATA_DIR/alloc/$a/web/local/file
reboot c1
! on c1 test -e $DATA_DIR/alloc/$a/web/secrets/file
on c1 test -e $DATA_DIR/alloc/$a/web/local/file`
		files["wipe_spares_volumes"] = `cluster clients=dc1
nomad job run web.hcl
pick a alloc web
on c1 mount --bind /run/nomad/volumes/aaa $DATA_DIR/alloc/$a/web/local
kill c1
wipe c1
on c1 test -e /run/nomad/volumes/aaa/name`
	}
	r := reproRun(t, files)
	test.NotEq(t, 2, r.status())
	for _, result := range r.results().Results {
		test.NotEq(t, verdict.Error, result.Verdict, test.Sprint(result.Name))
		test.Eq(t, verdict.Pass, result.RuleVerdict, test.Sprint(result.Name))
		for _, v := range result.Violations {
			// The default release does not mount a secrets folder again after a reboot (#28274), and repro counts no defect as known.
			test.Eq(t, "Repro/reboot: secrets-on-disk", result.Name+": "+v.Kind)
		}
	}
	must.SliceContainsFunc(t, r.results().Of("Repro/restore")[0].Unchecked, "taken back", func(u history.Unchecked, text string) bool { return strings.Contains(u.Reason, text) })
}

func TestNewStepsThatGoWrong(t *testing.T) {
	t.Parallel()
	r := reproRun(t, map[string]string{
		"running":  "wipe c1",
		"not_full": "free-disk c1",
		"together": "together\nnomad node status\nnomad job stop nothing\nend",
		"typo":     "! expect a on c1 lss / | wc -l",
		"unmet":    "on c1 echo correct-horse-battery | rev >@DIR@/file\nexpect ^right$ on c1 cat @DIR@/file",
	})
	must.Eq(t, 1, r.status())
	for name, want := range map[string]string{
		"running": "line 1: wipe c1: the agent c1 is running", "not_full": "is not full", "together": "line 3: nomad job stop nothing: it exited", "typo": "proves nothing",
	} {
		result := r.results().Of("Repro/" + name)[0]
		test.Eq(t, verdict.Error, result.Verdict)
		test.StrContains(t, result.Reason, want)
	}
	must.Eq(t, "expect-1", r.results().Of("Repro/unmet")[0].Violations[0].Check)
	r.mustNotHold("yrettab")
}

// Every feature that the explorer can write must be a job that Nomad takes.
func TestNomadTakesEveryJobFeature(t *testing.T) {
	t.Parallel()
	var steps, files strings.Builder
	// The generated scenarios run the others.
	for _, f := range slices.DeleteFunc(slices.Clone(jobfeature.All), func(f jobfeature.Feature) bool { return f.Configured }) {
		jobType := append(slices.Clone(f.Types), api.JobTypeService)[0]
		for i, choice := range slices.Compact(slices.Clone(f.Choices)) {
			name := fmt.Sprint(f.Name, i, ".hcl")
			job := jobfeature.Job{Name: "one", Type: jobType}.With(f.Name, choice)
			fmt.Fprintf(&steps, "nomad job validate %s\n", name)
			fmt.Fprintf(&files, "-- %s --\n%s", name, job.HCL(jobfeature.Setting{Nomad: release.Default, PreferC1: true, WritePID: true}))
		}
	}
	must.Zero(t, reproRun(t, map[string]string{"features": "cluster clients=dc1\n" + steps.String() + files.String()}).status())
}
