package compare

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// jobAspects are what the servers say of a job.
var jobAspects = []aspect{
	{name: "job status", together: true, ofJob: func(in interval, s *jobSeries) {
		job := s.At(in.to)
		if job == nil {
			in.add("deleted")
			return
		}
		in.add("%s", with(job.Status, when(job.Stop, "stopped")))
	}},
	{name: "job version", together: true, ofJob: func(in interval, s *jobSeries) {
		if job := s.At(in.to); job != nil {
			in.add("%s", with(fmt.Sprint(job.Version), when(job.Stable, "stable")))
		}
	}},
	{name: "job summary", together: true, needs: inspected, ofJob: jobSummary},
	{name: "deployments", together: true, ofJob: deployments},
	{name: "placement failures", together: true, ofJob: placementFailures},
	{name: "waiting evaluations", together: true, ofJob: func(in interval, job *jobSeries) {
		for _, s := range in.WorkOf(job.First().JobKey).Evals {
			switch e := history.Value(s.At(in.to)); e.Status {
			case api.EvalStatusBlocked:
				in.addOnce("blocked")
			case api.EvalStatusPending:
				in.addOnce(fmt.Sprintf("%s in %s", e.TriggeredBy, e.Delay().Round(time.Minute)))
			}
		}
	}},
	{name: "services", detail: true, ofAlloc: func(in interval, s *allocSeries) {
		for _, series := range in.ServicesOf(s.First().ID) {
			if service := series.At(in.to); service != nil {
				in.add("%s", generalise(service.ServiceName))
			}
		}
	}},
	{name: "service tags", detail: true, needs: inspected, ofAlloc: func(in interval, s *allocSeries) {
		for _, series := range in.ServicesOf(s.First().ID) {
			for _, tag := range history.Value(series.At(in.to)).Tags {
				in.add("%s", generalise(tag))
			}
		}
	}},
	{name: "stored job", ofJob: func(in interval, s *jobSeries) {
		if job := s.At(in.to); job != nil && job.Spec != history.Value(s.At(in.from)).Spec {
			in.addFields("", reflect.ValueOf(job.Spec))
		}
	}},
}

func jobSummary(in interval, job *jobSeries) {
	summary := in.Summaries.Get(job.First().JobKey).At(in.to)
	if summary == nil || job.At(in.to) == nil {
		return
	}
	if summary.Status != job.At(in.to).Status {
		in.add("listed as %s", summary.Status)
	}
	for group, counts := range summary.Groups {
		for field, n := range reflect.ValueOf(counts).Fields() {
			in.in(group).addTimes(int(n.Int()), "%s", field.Name)
		}
	}
	for field, n := range reflect.ValueOf(summary.Children).Fields() {
		in.addTimes(int(n.Int()), "%s child", field.Name)
	}
	for group, policy := range summary.Scaling {
		in.in(group).add("%s", with(fmt.Sprintf("scaling from %d to %d", policy.Min, policy.Max), when(!policy.Enabled, "disabled")))
	}
}

func deployments(in interval, job *jobSeries) {
	for _, s := range in.WorkOf(job.First().JobKey).Deployments {
		d := s.At(in.to)
		if d == nil && s.At(in.from) != nil {
			in.add("deleted")
		}
		if d == nil || !d.Active() && d.Status == history.Value(s.At(in.from)).Status {
			continue
		}
		in.add("%s: %s", d.Status, generalise(d.StatusDescription))
		for name, rollout := range d.TaskGroups {
			group, r := in.in(name), history.Value(rollout)
			group.addTimes(r.DesiredTotal, "desired")
			group.addTimes(r.DesiredCanaries, "desired canary")
			// How far it had got when it failed or was cancelled is a race.
			if d.Active() || d.Status == api.DeploymentStatusSuccessful {
				group.addTimes(r.PlacedAllocs, "placed")
				group.addTimes(r.HealthyAllocs, "healthy")
				group.addTimes(r.UnhealthyAllocs, "unhealthy")
			}
		}
	}
}

// placementFailures goes by the job's latest complete evaluation.
func placementFailures(in interval, job *jobSeries) {
	var latest *history.Eval
	for _, s := range in.WorkOf(job.First().JobKey).Evals {
		if e := s.Known(in.to); e != nil && e.Status == api.EvalStatusComplete && (latest == nil || e.ModifyIndex > latest.ModifyIndex) {
			latest = e
		}
	}
	for group, metrics := range history.Value(latest).FailedTGAllocs {
		in.in(group).addFailure(metrics)
	}
}

func (in interval) addFailure(m *history.Metrics) {
	in.addTimes(1+m.CoalescedFailures, "not placed")
	for reason, nodes := range m.ConstraintFiltered {
		in.addTimes(nodes, "node filtered by %s", generalise(reason))
	}
	for dimension, nodes := range m.DimensionExhausted {
		in.addTimes(nodes, "node exhausted by %s", generalise(dimension))
	}
}

// notCompared has the fields of a job that are its name, its state, or the driver's business.
var notCompared = []string{
	"ID", "Name", "ParentID", "Namespace", "Status", "StatusDescription", "Stable", "Version", "SubmitTime", "CreateIndex", "ModifyIndex", "JobModifyIndex",
	"NomadTokenID", "Config", "Target", "Payload", "TaggedTime",
}

// addFields adds each field that is set, which shows a default that has changed, or a field that the servers drop.
func (in interval) addFields(path string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			in.addFields(path, v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !slices.Contains(notCompared, field.Name) {
				// The type says enough of where a field is, and is the same in a group and in a task.
				in.addFields(v.Type().Name()+"."+field.Name, value)
			}
		}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			in.addFields(path, item)
		}
	case reflect.String:
		if v.Len() > 0 {
			in.add("%s = %s", path, generalise(v.String()))
		}
	default:
		if !v.IsZero() {
			in.add("%s = %v", path, v)
		}
	}
}
