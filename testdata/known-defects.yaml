# The defects of Nomad that the suite knows of. docs/gate.md describes the format.
# A range with no upper bound has no known fix. References are to hashicorp/nomad.
format: 1
defects:
  # Overlap

  - scenario: Overlap/static_port
    check: [blocked-while-held, never-together, resources-exclusive]
    releases: "< 1.4"
    upstream: "#10446"
    reason: The scheduler gives resources away as soon as their allocation is told to stop.
    says: still ran with it

  - scenario: Overlap/memory_held
    check: [blocked-while-held, never-together, resources-exclusive]
    releases: "< 1.4"
    upstream: "#10446"
    reason: The scheduler gives resources away as soon as their allocation is told to stop.
    says: had reserved

  - scenario: Overlap/cpu_held
    check: [blocked-while-held, never-together, resources-exclusive]
    releases: "< 1.4"
    upstream: "#10446"
    reason: The scheduler gives resources away as soon as their allocation is told to stop.

  - scenario: Overlap/cores_held
    check: [blocked-while-held, never-together, resources-exclusive]
    releases: "< 1.4"
    upstream: "#10446"
    reason: The scheduler gives resources away as soon as their allocation is told to stop.

  - scenario: Overlap/port_between_groups
    check: [never-together, resources-exclusive]
    upstream: "#24904"
    reason: A client makes a new allocation wait only for its own predecessor, and a renamed group has none.
    says: started
    signs: [regrouped]

  - scenario: Overlap/port_after_purge
    check: [blocked-while-held, resources-exclusive]
    releases: "< 1.4 || >= 1.7.7"
    reason: A purged job's port is given away while its task still runs.
    says: started
    signs: [purged]

  - scenario: Overlap/system_port_blocks_others
    check: others-updated-in-place
    releases: ">= 1.4"
    upstream: "#18509"
    reason: A system job's old and new allocation collide on its port, which keeps other jobs off the node.

  - scenario: Overlap/port_collision_reason
    check: collision-named
    releases: "< 1.5.15 || >= 1.6, < 1.6.8 || >= 1.7, < 1.7.5"
    upstream: "#19827, #19933"
    reason: A port collision that preemption cannot solve is left out of the metrics.

  - scenario: Overlap/one_dynamic_port
    check: [runs, no-panic, evaluations-finish]
    releases: "< 1.4.11 || >= 1.5, < 1.5.7"
    upstream: "#17619"
    reason: The scheduler panics on a dynamic range of one port.

  - scenario: Overlap/cores_after_update
    check: [keeps-its-cores, resources-stable, resources-exclusive]
    releases: "< 1.10.1"
    upstream: "#18549, #25705"
    reason: An in-place update chooses an allocation's cores afresh.

  # Reconnect

  - scenario: Reconnect/pinned_job
    check: [no-extra-allocation, placement-has-cause]
    releases: ">= 1.3, < 1.3.8 || >= 1.4, < 1.4.3"
    upstream: "#15068"
    reason: A returning node is given a replacement before it has reported on its unknown allocation.
    says: was created though the job wants
    signs: [reconnected]

  - scenario: Reconnect/purge_while_cut_off
    check: [purged-tasks-stop, processes-match]
    releases: ">= 1.7.7, < 2.0.5"
    upstream: "#28242, #28394"
    reason: A client can miss that an allocation was deleted, and runs its task on.
    says: the servers no longer have the allocation
    signs: [purged]

  - scenario: Reconnect/reconnect_failed_replacement
    check: [original-kept, stop-has-cause]
    releases: ">= 1.3, < 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#15483, #16609"
    reason: At reconnect a running original is stopped in favour of a failed replacement.
    says: stopped with no cause
    signs: [reconnected, failed]

  - scenario: Reconnect/reconnect_failed_replacement
    check: [original-kept, stop-has-cause]
    releases: ">= 1.7, < 1.9.1"
    intermittent: true
    upstream: "#24165"
    reason: At reconnect a running original is stopped in favour of a failed replacement.

  - scenario: Reconnect/reconnect_failed_replacement
    check: [original-kept, stop-has-cause]
    releases: ">= 1.9.1, < 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: One time in eight an original is not linked to its replacement, and can then be stopped as one too many.

  - scenario: Reconnect/reconnect_failed_chain
    check: [original-kept, stop-has-cause]
    releases: ">= 1.5, < 1.5.4 || >= 1.7, < 1.9.1 || >= 1.11"
    upstream: "#24165"
    reason: At reconnect a running original is stopped in favour of a chain of failed replacements.
    says: stopped with no cause
    signs: [reconnected, failed]

  - scenario: Reconnect/reconnect_failed_chain
    check: [failures-rescheduled, service-converges]
    releases: ">= 1.6.3, < 1.7"
    reason: The failed replacement of an unknown allocation is not rescheduled.
    says: no evaluation is waiting
    signs: [unknown, failed]

  - scenario: Reconnect/fail_after_reconnect
    check: [rescheduled, service-converges]
    releases: "< 1.10.2"
    upstream: "#12809, #25923"
    reason: A reconnected allocation that fails is not rescheduled.
    says: no evaluation is waiting
    signs: [reconnected, failed]

  - scenario: Reconnect/reconcile_strategy
    check: replacement-kept
    releases: "< 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: One time in eight an original is not linked to its replacement, and the reconcile strategy is then ignored.

  - scenario: Reconnect/reconcile_strategy
    check: service-converges
    releases: "< 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: >-
      One plan reconnects an original that is not linked to its replacement, and stops it as one too many.
      The reconnect overwrites the stop, so both run until the job is evaluated again.

  - scenario: Reconnect/keep_original
    check: right-one-kept
    releases: "< 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: One time in eight an original is not linked to its replacement, and the reconcile strategy is then ignored.

  - scenario: Reconnect/keep_replacement
    check: right-one-kept
    releases: "< 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: One time in eight an original is not linked to its replacement, and the reconcile strategy is then ignored.

  - scenario: Reconnect/best_score
    check: right-one-kept
    releases: "< 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: One time in eight an original is not linked to its replacement, and the reconcile strategy is then ignored.

  - scenario: Reconnect/longest_running
    check: right-one-kept
    releases: "< 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: One time in eight an original is not linked to its replacement, and the reconcile strategy is then ignored.

  - scenario: Reconnect/disconnect_no_reschedule
    check: obeys-reschedule
    releases: "< 1.6.3 || >= 1.8, < 1.11.2"
    upstream: "#16515, #18701, #27053"
    reason: An unknown allocation is replaced at once, whatever its reschedule block says.

  - scenario: Reconnect/replace_false_alone
    check: [not-replaced, disconnect-paced]
    releases: ">= 1.8, < 1.11.2"
    upstream: "#27028"
    reason: Without lost_after, replace = false is ignored.
    says: in spite of replace = false

  - scenario: Reconnect/disconnect_no_room
    check: [placed-once-there-is-room, service-converges]
    upstream: "#26523"
    reason: An unknown allocation's replacement that finds no room is never placed.
    says: no evaluation is waiting
    signs: [no-room, unknown]

  - scenario: Reconnect/disconnect_during_canary
    check: [original-stays-unknown, old-version-replaced, service-converges]
    upstream: "#16644"
    reason: During a canary, an unknown allocation's replacement that finds no room is never placed; 1.6 and 1.7 also stop the original.

  - scenario: Reconnect/stop_after_many
    check: [client-stops-tasks, settles]
    releases: "< 1.10.2"
    upstream: "#24679, #25946"
    reason: With more than one allocation, a cut-off client never gets round to stopping them.
    says: as stop_on_client_after says

  - scenario: Reconnect/restart_while_cut_off
    check: [same-process, processes-match]
    upstream: "#26079, #24461"
    reason: An agent that starts while cut off fails the running allocations that have a Nomad service.
    says: its process is gone
    signs: [in-catalogue, agent-restarted]

  - scenario: Reconnect/stop_during_cut
    check: [task-stops, settles]
    releases: ">= 1.7.7, < 1.11.2"
    reason: A client takes the stop of an unknown allocation for a reconnect, and runs its task on.
    says: to stop
    signs: [stopped, reconnected]

  - scenario: Reconnect/update_during_cut
    check: [deployment-counts, placement-has-cause]
    releases: ">= 1.6.3"
    reason: An update counts an unknown allocation as well as its replacement, so it wants, and can place, one too many.
    says: wants
    signs: [updated, unknown]

  - scenario: Reconnect/system_reconnect
    check: [becomes-unknown, settles]
    releases: "= 1.11.2"
    upstream: "#27495, #27499"
    reason: A node's change of status makes no evaluation for its system jobs, and the returning node then waits for ever to report on them.

  # Drain

  - scenario: Drain/disconnected_node
    check: [deployment-wants-count, deployment-counts]
    releases: ">= 1.3.14, < 1.7"
    upstream: "#12469"
    reason: A purged job's unknown allocation counts as a migration, so the next deployment wants one too few.
    says: whose count is
    signs: [purged, unknown, drained]

  - scenario: Drain/disconnected_node_migrate_flag
    check: unknown-not-marked
    upstream: "#12469"
    reason: The drainer marks unknown allocations for migration; upstream chose to ignore the mark in the reconciler.

  - scenario: Drain/drain_complete_early
    check: waits-for-tasks
    releases: "< 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#14293, #14348"
    reason: A drain takes an allocation for gone as soon as it is told to stop.

  - scenario: Drain/system_outlives_drained_service
    check: system-stops-last
    releases: "< 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#14348"
    reason: A drain takes an allocation for gone as soon as it is told to stop.

  - scenario: "*"
    check: drain-waits
    releases: "< 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#14293, #14348"
    reason: A drain takes an allocation for gone as soon as it is told to stop.

  - scenario: Drain/drain_max_parallel
    check: [one-at-a-time, migration-paced]
    releases: "< 1.10.3"
    intermittent: true
    upstream: "#25979, #26175"
    reason: The drainer counts allocations that it has already marked as healthy, and moves too many.
    says: where the migrate block keeps
    signs: [drained]

  - scenario: Drain/drain_max_parallel
    check: settles
    releases: "< 1.10.3"
    intermittent: true
    reason: The drainer overlooks allocations that end while it marks others, and the empty node drains until its deadline.

  - scenario: Drain/system_after_drain
    check: [system-returns, system-converges]
    releases: "= 1.11.2"
    upstream: "#27495, #27499"
    reason: A node that becomes eligible makes no evaluation for system jobs.
    says: which is eligible and has room
    signs: [system]

  - scenario: Drain/batch_drain_replaced
    check: not-replaced
    releases: "< 1.11"
    upstream: "#26929, #26961"
    reason: Drained batch work is replaced, against the docs.

  - scenario: Drain/batch_drain_reenable
    check: [not-replaced, placement-has-cause]
    releases: "< 2.0.4"
    upstream: "#28008, #28018"
    reason: Drained batch work is replaced when its node becomes eligible again.
    says: was created though the job wants
    signs: [batch, drained]

  # VolumeMount

  - scenario: VolumeMount/add_and_revert
    check: [replaced, mount-added, task-sees-job]
    releases: "< 1.1.15 || >= 1.2, < 1.2.9 || >= 1.3, < 1.3.2"
    upstream: "#13008"
    reason: A change of volume mounts is made in place, so the task never sees it.

  - scenario: VolumeMount/remove_mount
    check: [mounts-follow-job, task-sees-job]
    releases: "< 1.1.15 || >= 1.2, < 1.2.9 || >= 1.3, < 1.3.2"
    upstream: "#13008"
    reason: A change of volume mounts is made in place, so the task never sees it.

  - scenario: VolumeMount/change_destination
    check: [mounts-follow-job, task-sees-job]
    releases: "< 1.1.15 || >= 1.2, < 1.2.9 || >= 1.3, < 1.3.2"
    upstream: "#13008"
    reason: A change of volume mounts is made in place, so the task never sees it.

  - scenario: VolumeMount/read_only
    check: [mounts-follow-job, task-sees-job]
    releases: "< 1.1.15 || >= 1.2, < 1.2.9 || >= 1.3, < 1.3.2"
    upstream: "#13008"
    reason: A change of volume mounts is made in place, so the task never sees it.

  - scenario: VolumeMount/sticky_volume_drain
    check: waits-for-its-volume
    releases: "< 1.11.3"
    upstream: "#27613"
    reason: A replacement can be placed on another node's volume, in spite of sticky.

  - scenario: VolumeMount/sticky_hides_missing_volume
    check: no-plan-fits
    releases: "< 2.0.4"
    upstream: "#28097"
    reason: Once a sticky volume fits, the volumes after it are not looked at.

  - scenario: VolumeMount/sticky_static_volume
    check: [refused-or-evaluated, evaluations-finish]
    releases: "< 2.0.4"
    upstream: "#27153, #28097"
    reason: Sticky on a static volume makes a plan that cannot be applied.

  - scenario: VolumeMount/delete_volume_in_use
    check: [user-listed, delete-refused]
    releases: "< 2.0.4"
    upstream: "#27896, #28198"
    reason: A per_alloc request does not count as a use of its volume.

  - scenario: VolumeMount/single_writer_crash
    check: [scheduler-answers, no-panic, evaluations-finish]
    upstream: "#28301, #28305"
    reason: The scheduler panics on a neighbour whose group is no longer in its job.
    says: panicked scheduler
    signs: [regrouped]

  # SystemDC

  - scenario: SystemDC/remove_datacenter
    check: [stops-outside, system-converges]
    releases: "< 1.2"
    upstream: "#11391"
    reason: A system job runs on in a datacenter that was taken off its list.

  - scenario: SystemDC/wildcard_datacenter
    check: [in-place, stop-has-cause]
    releases: "< 1.5.1"
    upstream: "#16362"
    reason: Every update of a job with a wildcard datacenter is destructive.
    says: which needs no restart

  - scenario: SystemDC/canary_datacenter
    check: [old-datacenter, placement-fits]
    releases: "< 1.5.7"
    upstream: "#17652"
    reason: During a canary, an old version's replacement goes to the new version's datacenters.
    says: its datacenter
    signs: [unpromoted]

  - scenario: SystemDC/system_resubmit
    check: no-placement-failure
    releases: "< 1.10.2"
    upstream: "#12748, #13455, #25850"
    reason: Nodes that a constraint excludes count as failures when nothing else is to be placed.

  - scenario: SystemDC/system_health_lost
    check: [all-counted, deployment-counts]
    releases: "< 1.11.3"
    intermittent: true
    upstream: "#27382, #27497"
    reason: A plan can overwrite a system deployment's count of healthy allocations.
    says: healthy in the group
    signs: [system]

  - scenario: SystemDC/sysbatch_after_gc
    check: [runs-once, placement-has-cause]
    upstream: "#17397"
    reason: Once its allocation is collected, a sysbatch task that has succeeded runs again.
    says: was created though the job wants
    signs: [sysbatch, succeeded, collected]

  # Update

  - scenario: Update/affinity_update
    check: [in-place, stop-has-cause]
    releases: "< 1.10"
    upstream: "#25070, #25109"
    reason: A change of an affinity or a spread is destructive.
    says: which needs no restart

  - scenario: Update/check_after_update
    check: check-passes-at-first
    releases: "< 1.4.14 || >= 1.5, < 1.5.10 || >= 1.6, < 1.6.3"
    upstream: "#18584"
    reason: Nomad service checks are not interpolated.

  - scenario: Update/check_after_update
    check: check-passes
    releases: ">= 1.4.14, < 1.5 || >= 1.5.10, < 1.6 || >= 1.6.3, < 1.10"
    upstream: "#25269, #25373"
    reason: An in-place update leaves a Nomad service check uninterpolated.

  - scenario: Update/restart_policy_update
    check: new-policy-applies
    upstream: "#20011, #8350"
    reason: A new restart policy is taken in place, and not applied.

  - scenario: Update/lifecycle_update
    check: clean-exit-is-final
    upstream: "#9542"
    reason: A new lifecycle block is taken in place, and not applied.

  - scenario: Update/lost_during_canary
    check: [lost-replaced, service-converges]
    upstream: "#8671"
    reason: During a canary, lost allocations that find no room at once are never replaced.
    says: no evaluation is waiting
    signs: [unpromoted, no-room, lost]

  - scenario: Update/lost_after_failed_deployment
    check: [lost-replaced, service-converges]
    upstream: "#3093, #2961"
    reason: After a failed deployment, lost allocations that find no room at once are never replaced.
    says: no evaluation is waiting
    signs: [deployment-failed, no-room, lost]

  # Upgrade

  - scenario: Upgrade/system_old_clients
    check: [update-finishes, system-converges]
    releases: ">= 1.11"
    upstream: "#27382, #27605"
    reason: With clients older than 1.11 a system job's update stalls, also after the fix in 1.11.3.

  # Repro

  - scenario: Repro/affinity_weight
    check: stop-has-cause
    releases: "< 1.10"
    upstream: "#25070, #25109"
    reason: A change of an affinity or a spread is destructive.

  - scenario: Repro/system_job_after_drain
    check: system-converges
    releases: "= 1.11.2"
    upstream: "#27495, #27499"
    reason: A node that becomes eligible makes no evaluation for system jobs.

  - scenario: Repro/unnamed_port_collision
    check: expect-1
    releases: "< 1.5.15 || >= 1.6, < 1.6.8 || >= 1.7, < 1.7.5"
    upstream: "#19827, #19933"
    reason: A port collision that preemption cannot solve is left out of the metrics.

  - scenario: Repro/sysbatch_node_stays_initializing
    check: settles
    releases: ">= 1.8.4"
    upstream: "#23858"
    reason: >-
      A sysbatch allocation never becomes unknown, so the returning client has nothing to report, and the servers wait for that for ever.
      The docs of the disconnect block promise a reconnect within lost_after.
    says: to be ready again
    signs: [sysbatch]

  - scenario: Repro/drain_outlasts_sysbatch
    check: settles
    reason: >-
      The drainer waits for a sysbatch allocation, and does not watch it, so the empty node drains until its deadline.
      The docs of node drain promise a wait only until such work completes.
    says: the node being empty
    signs: [sysbatch]

  - scenario: Repro/drain_misses_stop
    check: settles
    intermittent: true
    reason: >-
      The drainer overlooks an allocation that ends while it marks others, so the empty node drains until its deadline.
      The docs of node drain promise an end once all have stopped.
    says: the node being empty
    signs: [drained]

  - scenario: Repro/drain_misses_stop
    check: settles
    intermittent: true
    reason: >-
      The drainer overlooks an allocation that ends while it marks others, and so goes on watching its job, and misses that job's next drain.
      The docs of the migrate block promise a move once enough others are healthy.
    says: the drain to move
    signs: [drained]

  - scenario: Repro/second_writer_blocks_node
    check: evaluations-finish
    releases: ">= 1.10"
    reason: >-
      The scheduler lets a second writer on to a single-writer volume, and every later plan for that node is then rejected.
      The docs of volume capabilities promise one writer.
    says: maximum attempts reached

  - scenario: Repro/service_gone_after_node_down
    check: services-match
    releases: ">= 1.7, < 1.11.2"
    reason: >-
      The services of a down node are deleted, and an allocation that is kept without lost_after never registers them again.
      The docs of the service block name only a task's end as a reason to deregister.
    says: is not registered
    signs: [reconnected]

  - scenario: Repro/port_taken_by_queued_sibling
    check: resources-exclusive
    upstream: "#24904"
    reason: One plan stops an allocation and gives its resources to an instance that was waiting for room, which has no predecessor to wait for.
    says: started
    signs: [no-room]

  - scenario: Repro/system_node_stays_initializing
    check: settles
    releases: "< 1.11.3"
    reason: >-
      A finished allocation's disconnect window makes the node disconnected, the system allocation stays running, and the servers
      wait for ever for a report on it. The docs of the disconnect block promise a reconnect within lost_after.
    says: to be ready again
    signs: [system, succeeded]

  - scenario: Repro/drain_outlasts_purge
    check: settles
    reason: >-
      The drainer forgets a purged job without a look at its node, so the empty node drains until its deadline.
      The docs of node drain promise a wait for batch work only until it ends.
    says: the node being empty
    signs: [purged]

  - scenario: Repro/failed_system_job_loops
    check: settles
    reason: >-
      A system allocation's failure wakes its job's own blocked evaluation, which places it again and blocks again, with no back-off.
      The docs of the system scheduler promise restarts by the restart block, and no rescheduling.
    says: over and over with no outside cause

  - scenario: Repro/stop_after_never_replaced
    check: service-converges
    releases: "< 1.11.2"
    reason: >-
      On a node that another job keeps disconnected, a lost allocation is taken for newly lost at each look, so its wait never ends.
      The docs of stop_on_client_after promise a replacement once that time has passed.
    says: no evaluation is waiting
    signs: [service, lost]

  - scenario: Repro/reschedule_finds_no_room
    check: service-converges
    releases: ">= 1.11.2"
    reason: >-
      The note of a first reschedule that found no room leaves a tracker with no events, which the scheduler takes for no attempts left.
      The docs of the reschedule block promise the given number of attempts.
    says: no evaluation is waiting
    signs: [no-room, failed]

  - scenario: Repro/stop_after_waits_for_service
    check: settles
    releases: ">= 1.5"
    reason: >-
      A cut-off client waits for the servers to deregister a service before it signals the task, which runs on beside its replacement.
      The docs of stop_on_client_after promise the signal once that time has passed.
    says: as stop_on_client_after says
    signs: [in-catalogue]

  - scenario: Repro/stop_after_during_canary
    check: service-converges
    upstream: "#8671"
    reason: >-
      During a canary only the evaluation that finds an allocation lost replaces it, and stop_on_client_after leaves that to a later one.
      The docs of stop_on_client_after promise a replacement once that time has passed.
    says: no evaluation is waiting
    signs: [unpromoted, lost]

  - scenario: Repro/forced_drain_waits
    check: [settles, expect-1, expect-2, expect-3, expect-4]
    intermittent: true
    reason: >-
      The drainer takes the deadline of a forced drain for "none found yet" while it looks for the earliest, in the order of a Go map.
      The docs of node drain promise that -force removes the allocations at once.
    says: to end at its deadline

  - scenario: Repro/port_between_canaries
    check: resources-exclusive
    upstream: "#24904"
    reason: One plan stops a canary and gives its resources to the next version's, which has no predecessor to wait for.
    says: started
    signs: [unpromoted]

  - scenario: Repro/scale_during_cut
    check: service-converges
    releases: ">= 1.6.3"
    reason: >-
      An unknown allocation that has been replaced still counts towards the group, so scaling up places one too few.
      The docs of the group block promise that count instances run.
    says: no evaluation is waiting
    signs: [updated, unknown]

  - scenario: Repro/replacement_waits_for_ever
    check: settles
    releases: ">= 1.11.2"
    reason: >-
      A stopping allocation on a disconnected node is never marked lost, and its replacement's wait for it outlasts even a stop.
      The docs of the disconnect block promise that without one, an allocation on a silent node is lost and replaced.
    says: to stop
    signs: [drained]

  - scenario: Repro/drain_outlasts_lost
    check: settles
    releases: ">= 1.3.14, < 1.4 || >= 1.4.9, < 1.5 || >= 1.5.4"
    reason: >-
      The drainer stops watching a job whose allocations are lost, and misses their end once their client has reported them again.
      The docs of node drain promise an end once all have stopped.
    says: the node being empty
    signs: [reconnected, lost]

  - scenario: Repro/disk_copy_never_ends
    check: settles
    reason: >-
      The request for a previous allocation's disk has no time-out, and a stop does not cancel it.
      The docs of the ephemeral_disk block promise only a best effort, and those of job stop an end.
    says: to stop
    signs: [unknown]

  - scenario: Repro/system_restarted_at_reconnect
    check: stop-has-cause
    releases: ">= 1.4, != 1.11.2"
    reason: >-
      A system allocation's reconnect is made as an update in place, which turns destructive if the node seems full.
      The docs of lost_after promise that it carries on without a restart.
    says: stopped with no cause
    signs: [system, reconnected]

  - scenario: Repro/system_restarted_at_reconnect
    check: resources-exclusive
    releases: "< 1.4"
    upstream: "#10446"
    reason: The scheduler gives resources away as soon as their allocation is told to stop.

  - scenario: Repro/reconnect_forgets_task
    check: no-panic
    releases: "< 1.7"
    reason: A reconnect saves the allocation without its job, and an agent that starts from that record panics.
    says: nil pointer
    signs: [reconnected]

  - scenario: Repro/reconnect_forgets_task
    check: processes-match
    releases: ">= 1.7"
    reason: >-
      A reconnect saves the allocation without its job, and an agent that starts from that record drops it, and with it the handle of its task.
      The docs of job stop promise that its allocations end.
    says: though it is reported as ended
    signs: [reconnected, agent-restarted]

  - scenario: Repro/healthy_then_failed
    check: service-converges
    reason: >-
      One evaluation leaves a failed allocation to its deployment, and ends that deployment because the allocation was once healthy.
      The docs of the reschedule block promise a replacement after the delay.
    says: no evaluation is waiting
    signs: [failed-healthy]

  - scenario: Repro/finished_batch_runs_again
    check: placement-has-cause
    releases: "< 1.11.2"
    reason: >-
      On a disconnected node, every allocation without a disconnect window is marked lost, even one that has succeeded.
      The docs of the batch scheduler promise a run until it exits successfully, and no further.
    says: was created though the job wants
    signs: [batch, lost, succeeded]

  - scenario: Repro/lost_batch_counts_as_done
    check: stop-has-cause
    releases: "< 1.11.2"
    reason: >-
      A lost batch allocation that its client has killed counts as a success, which leaves its replacement one too many.
      The docs of the batch scheduler promise a run until it exits successfully.
    says: stopped with no cause
    signs: [batch, no-room, lost]

  - scenario: Repro/failed_surplus_counts
    check: deployment-counts
    reason: >-
      Failed allocations that await their reschedule are never dropped as too many, yet count as updates, so the deployment cannot succeed.
      The docs of the update block promise success once the group's allocations are healthy.
    says: whose count is
    signs: [updated, failed]
