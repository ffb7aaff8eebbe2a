package jobfeature

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// Feature is a way in which a job can differ from a plain one. To change it is to take another of its choices, or none.
type Feature struct {
	Name    string
	Choices []string
	// Types are the types of job that can have it. Empty means all.
	Types []string
	// Needs is what the release must have, if anything.
	Needs *release.Feature
	// Root is set if only a client that runs as root can run it, and Configured if it relies on [NodeSettings] or on what generated scenarios prepare.
	Root, Configured bool
	// Runtime is what the cluster must be with, if anything: docker, bridge or csi.
	Runtime string
	// Fixed is set if Nomad refuses to add it to a registered job, or to take it away.
	Fixed bool
	// Share is the fraction of the explorer's new jobs that have it. With 0, only updates add it.
	Share float64

	// The rest tells generated scenarios how to combine it.

	// With has the features without which a choice would make no difference, by that choice, or by "" for every choice.
	With map[string]Choices
	// Without names the features that Nomad refuses beside it, or that would undo it.
	Without []string
	// Stalls has the choices that keep a job from running steadily on c1, so that its other features may not be reached.
	Stalls []string
	// AddsAllocs and AddsProcess say that it gives the job more allocations, or each of them another process.
	AddsAllocs, AddsProcess bool
	// Alone is set if it would disturb the other jobs on a node.
	Alone bool
	// Racy has the choices whose outcome depends on timing. Only the explorer takes them.
	Racy []string

	add func(s *spec, choice string)
}

// All lists the features in the order in which they are added, so a later one can override an earlier.
var All = slices.Concat(placementFeatures, resourceFeatures, taskFeatures, policyFeatures, runtimeFeatures)

// Named returns a feature of All.
func Named(name string) *Feature { return byName[name] }

var byName = func() map[string]*Feature {
	features := map[string]*Feature{}
	for i, f := range All {
		features[f.Name] = &All[i]
	}
	return features
}()

// Fits reports whether a type of job can have the feature.
func (f Feature) Fits(jobType string) bool {
	return f.Types == nil || slices.Contains(f.Types, jobType)
}

// OfferedBy reports whether a release has the feature.
func (f Feature) OfferedBy(nomad release.Version) bool { return f.Needs == nil || nomad.Has(*f.Needs) }

// Suits reports whether a type of job can have the feature on any local cluster of a release that has some runtimes.
func (f Feature) Suits(jobType string, nomad release.Version, runtimes []string) bool {
	return f.Fits(jobType) && f.OfferedBy(nomad) && (!f.Root && !f.Configured || slices.Contains(runtimes, f.Runtime))
}

// Types lists the types of job.
var Types = []string{api.JobTypeService, api.JobTypeBatch, api.JobTypeSystem, api.JobTypeSysbatch}

var (
	counted   = []string{api.JobTypeService, api.JobTypeBatch}
	perNode   = []string{api.JobTypeSystem, api.JobTypeSysbatch}
	lasting   = []string{api.JobTypeService, api.JobTypeSystem}
	finishing = []string{api.JobTypeBatch, api.JobTypeSysbatch}
	services  = []string{api.JobTypeService}
	systems   = []string{api.JobTypeSystem}
)

// HarmlessSignal is one that a task ignores.
const HarmlessSignal = "SIGWINCH"

// Outlasts is a wait for health that is longer than any scenario, and that Settle does not wait for.
const Outlasts = "4m"

const nodeName = "${node.unique.name}"

// of lists choices. One that is there twice is twice as likely.
func of(choices string) []string { return strings.Fields(choices) }

// always is the With of a feature whose choices all go with the same other.
func always(name, choice string) map[string]Choices { return map[string]Choices{"": {name: choice}} }

func number(choice string) int {
	n, _ := strconv.Atoi(choice) // the choices in All are valid numbers
	return n
}
