package e2eutil

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// disconnect sets a field of the disconnect block, or before 1.8 the field that it replaced.
func disconnect(modern func(*api.DisconnectStrategy), legacy func(*api.TaskGroup)) Option {
	return func(s Spec) {
		if s.server.Has(release.DisconnectBlock) {
			modern(block(&s.Group().Disconnect))
		} else {
			legacy(s.Group())
		}
	}
}

// LostAfter has the group tolerate a disconnect for so long.
func LostAfter(d time.Duration) Option {
	return disconnect(
		func(b *api.DisconnectStrategy) { b.LostAfter = &d },
		func(g *api.TaskGroup) { g.MaxClientDisconnect = &d }) //nolint:staticcheck // for old releases
}

// StopOnClientAfter has a cut-off client stop the group's allocations after so long.
func StopOnClientAfter(d time.Duration) Option {
	return disconnect(
		func(b *api.DisconnectStrategy) { b.StopOnClientAfter = &d },
		func(g *api.TaskGroup) { g.StopAfterClientDisconnect = &d }) //nolint:staticcheck // for old releases
}

// Replace sets whether an allocation on a cut-off client is replaced. false needs [NoReplace].
func Replace(replace bool) Option {
	return disconnect(
		func(b *api.DisconnectStrategy) { b.Replace = &replace },
		func(g *api.TaskGroup) {
			if !replace {
				g.PreventRescheduleOnLost = new(true) //nolint:staticcheck // for old releases
			}
		})
}

// Reconcile chooses between an original and its replacement at reconnect.
// Releases without the [DisconnectBlock] have no choice, and keep a running original.
func Reconcile(strategy api.ReconcileOption) Option {
	return disconnect(func(b *api.DisconnectStrategy) { b.Reconcile = &strategy }, func(*api.TaskGroup) {})
}

// RescheduleDelay is the service jobspec's delay, and the least that Nomad allows.
const RescheduleDelay = 5 * time.Second

// RescheduleAfter has failed allocations replaced after a constant delay, without limit.
func RescheduleAfter(delay time.Duration) Option {
	return func(s Spec) {
		s.Group().ReschedulePolicy = &api.ReschedulePolicy{Unlimited: new(true), Delay: &delay, DelayFunction: new("constant")}
	}
}

// RescheduleAttempts has them replaced only so often.
func RescheduleAttempts(n int) Option {
	return func(s Spec) {
		s.Group().ReschedulePolicy = &api.ReschedulePolicy{
			Unlimited: new(false), Attempts: &n, Interval: new(time.Hour), Delay: new(RescheduleDelay), DelayFunction: new("constant"),
		}
	}
}

// RestartAttempts has a failed task restarted in its allocation so often.
func RestartAttempts(n int) Option {
	return func(s Spec) {
		s.Group().RestartPolicy = &api.RestartPolicy{Attempts: &n, Interval: new(time.Hour), Delay: new(200 * time.Millisecond), Mode: new("fail")}
	}
}

// Updating changes the group's update block.
func Updating(change func(*api.UpdateStrategy)) Option {
	return func(s Spec) { change(block(&s.Group().Update)) }
}

// Canaries has an update begin with n canaries.
func Canaries(n int) Option { return Updating(func(u *api.UpdateStrategy) { u.Canary = &n }) }

// HealthyAfter sets the update block's min_healthy_time.
func HealthyAfter(d time.Duration) Option {
	return Updating(func(u *api.UpdateStrategy) { u.MinHealthyTime = &d })
}

// MaxParallel sets the update block's max_parallel.
func MaxParallel(n int) Option { return Updating(func(u *api.UpdateStrategy) { u.MaxParallel = &n }) }

// Staggered has a system job updated so many nodes at a time. Before 1.11 only the job's own update block counts.
func Staggered(maxParallel int, stagger, minHealthy time.Duration) Option {
	return func(s Spec) {
		s.Update = &api.UpdateStrategy{MaxParallel: &maxParallel, Stagger: &stagger, MinHealthyTime: &minHealthy}
	}
}

// Migrating sets the migrate block.
func Migrating(maxParallel int, minHealthy time.Duration) Option {
	return func(s Spec) {
		s.Group().Migrate = &api.MigrateStrategy{MaxParallel: &maxParallel, MinHealthyTime: &minHealthy}
	}
}
