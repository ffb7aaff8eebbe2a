package invariant

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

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
}

func TestEveryRecordingIsListed(t *testing.T) {
	files, err := os.ReadDir(recordings)
	must.NoError(t, err)
	for _, file := range files {
		must.MapContainsKey(t, recorded, strings.TrimSuffix(file.Name(), ".jsonl"), must.Sprint(file.Name()))
	}
}

func TestRecordings(t *testing.T) {
	for name, breaks := range recorded {
		t.Run(name, func(t *testing.T) {
			log, err := history.ReadFile(filepath.Join(recordings, name+".jsonl"))
			must.NoError(t, err)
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
