package invariant

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const recordings = "../../testdata/histories"

// recorded lists the histories of real releases, as SCENARIO-VERSION, with the checks that each breaks.
var recorded = map[string][]Invariant{
	// The five core bugs.
	"static_port-1.3.14":       {resourcesExclusive},
	"static_port-1.4.9":        nil,
	"disconnected_node-1.6.3":  {deploymentCounts},
	"disconnected_node-1.7.7":  nil,
	"pinned_job-1.3.1":         {placementHasCause},
	"pinned_job-1.3.14":        nil,
	"add_and_revert-1.3.1":     {taskSeesJob},
	"add_and_revert-1.3.14":    nil,
	"remove_datacenter-1.1.5":  {systemConverges},
	"remove_datacenter-1.3.14": nil,

	"cores_after_update-1.9.7":      {resourcesExclusive, resourcesStable},
	"cores_after_update-1.11.2":     nil,
	"canary_datacenter-1.5.6":       {placementFits},
	"canary_datacenter-1.6.3":       nil,
	"reconnect_failed_chain-1.11.2": {stopHasCause},
	"reconnect_failed_chain-1.9.7":  nil,
	"replace_false_alone-1.9.7":     {disconnectPaced},
	"replace_false_alone-1.7.7":     nil,
	"drain_max_parallel-1.3.14":     {migrationPaced},
	"drain_max_parallel-1.11.2":     nil,
	"drain_complete_early-1.5.0":    {drainWaits},
	"drain_complete_early-1.5.6":    nil,
	"one_dynamic_port-1.5.6":        {noPanic, evaluationsFinish},
	"one_dynamic_port-1.6.3":        nil,
	"fail_after_reconnect-1.9.7":    {serviceConverges},
	"fail_after_reconnect-1.11.2":   nil,
	"purge_while_cut_off-1.7.7":     {processesMatch},
	"purge_while_cut_off-1.6.3":     nil,
	"stop_during_cut-1.9.7":         {settles},
	"stop_during_cut-1.11.2":        nil,

	"identical_templates-1.9.7":          {templatesFollowed},
	"identical_templates-1.11.2":         nil,
	"restart_terminal_alloc-1.5.0":       {servicesMatch},
	"executor_leak_on_start_error-1.7.7": {hostsCleanedUp},
	"poststop_reads_variable-1.6.3":      {tasksOrdered},
	"plan_omits_migrate-1.9.7":           {planForetells},
	"plan_omits_migrate-1.11.2":          nil,
	"dispatch_token_race-1.9.7":          {commandsObeyed},
	"dispatch_token_race-1.11.2":         nil,

	// Right behaviour that is close to a violation.
	"poststop_ends_after_failure-1.11.3": nil,
	"in_place_joins_deployment-1.11.3":   nil,
	"drained_batch_evaluated-1.11.3":     nil,
	"bridge_survives_kill-1.11.3":        nil, // its network is slow to set up

	// Releases that have the fix of a defect in testdata/defects.
	"canary_growth_repeats_index-1.7.7":            nil,
	"change_script_lost_at_agent_restart-1.9.7":    nil,
	"drained_at_shutdown_is_lost-1.11.3":           nil,
	"finished_job_pending_by_prefix-1.11.3":        nil,
	"node_update_hurries_system_update-1.11.3":     nil,
	"paused_deployment_times_out-2.0.5":            nil,
	"periodic_overlaps_after_server_restart-1.5.6": nil,
	"scale_down_keeps_failed-2.0.5":                nil,
	"secrets_on_disk_after_reboot-2.0.5":           nil,
	"spread_remainder_given_to_each-1.5.6":         nil,

	// Builds with a bug that was put there on purpose, and that the name describes.
	"planted_failure_reported_complete-2.0.5": {allocStatusDerived},
	"planted_binpack_inverted-2.0.5":          {scoresRight},
	"planted_disk_not_granted-2.0.5":          {resourcesGranted},
	"planted_healthy_early-2.0.5":             {healthPaced},
	"planted_reschedule_early-2.0.5":          {reschedulePaced},
	"planted_killed_early-2.0.5":              {killPaced},
	"planted_prestart_not_awaited-2.0.5":      {tasksOrdered},
	"planted_restart_once_more-2.0.5":         {restartPaced},
	"planted_stopped_job_kept-2.0.5":          {collectionSafe},
	"planted_update_too_many-2.0.5":           {updatePaced},
	"planted_meta_lost_at_restart-2.0.5":      {writesKept},
}

func TestEveryRecordingIsListed(t *testing.T) {
	files, err := os.ReadDir(recordings)
	must.NoError(t, err)
	for _, file := range files {
		must.MapContainsKey(t, recorded, strings.TrimSuffix(strings.TrimSuffix(file.Name(), ".gz"), ".jsonl"), must.Sprint(file.Name()))
	}
}

func readRecordings(t *testing.T, pattern string) (logs []*history.Log) {
	paths, err := filepath.Glob(pattern)
	must.NoError(t, err)
	for _, path := range paths {
		stored, err := os.ReadFile(path)
		must.NoError(t, err)
		var text io.Reader = bytes.NewReader(stored)
		if filepath.Ext(path) == ".gz" {
			text, err = gzip.NewReader(text)
			must.NoError(t, err)
		}
		log, err := history.Read(text)
		must.NoError(t, err)
		logs = append(logs, log)
	}
	return logs
}

// A story shows only that an invariant does what its author meant. It is trusted once it has failed on what Nomad really does.
func TestEveryInvariantHasFailedOnARealHistory(t *testing.T) {
	failed := map[string]bool{}
	for _, log := range readRecordings(t, "../../testdata/*/*.jsonl*") {
		for _, v := range Judge(log).Violations {
			failed[v.Check] = true
		}
	}
	for _, invariant := range All() {
		test.True(t, failed[invariant.Check], test.Sprint(invariant.Check))
	}
}

func TestRecordings(t *testing.T) {
	for name, breaks := range recorded {
		t.Run(name, func(t *testing.T) {
			logs := readRecordings(t, filepath.Join(recordings, name+".jsonl*"))
			must.Len(t, 1, logs)
			log := logs[0]
			must.NoError(t, log.Incomplete())
			must.Eq(t, name, filepath.Base(log.Scenario)+"-"+log.Nomad)
			must.SliceNotEmpty(t, log.MarksOf(history.Settled))

			want, got := map[string]bool{}, map[string]bool{}
			for _, invariant := range breaks {
				want[invariant.Check] = true
			}
			violations := Judge(log).Violations
			for _, v := range violations {
				got[v.Check] = true
			}
			must.Eq(t, want, got, must.Sprint(violations))
		})
	}
}
