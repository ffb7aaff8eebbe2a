# The defects of Nomad that the suite knows of. docs/gate.md describes the format, and internal/cause has the causes.
# A range with no upper bound has no known fix. References are to hashicorp/nomad.
# Ranges leave out the backports to Enterprise releases, whose numbers no community release has.
# Each entry needs a history in testdata/defects, and an edit of it in internal/verdict/narrow_test.go.
format: 1
defects:
  # Resources

  - scenario: "*"
    shows_in: Overlap/port_between_groups
    check: [resources-exclusive, never-together]
    kind: [port-shared, core-shared, overcommitted, not-after]
    cause: renamed-group-has-no-predecessor
    upstream: "#24904"
    reason: A client makes a new allocation wait only for its own predecessor, and a renamed group has none.

  - scenario: "*"
    shows_in: Repro/port_taken_by_queued_sibling
    check: resources-exclusive
    kind: [port-shared, core-shared, overcommitted]
    cause: queued-sibling-has-no-predecessor
    upstream: "#24904"
    reason: One plan stops an allocation and gives its resources to an instance that was waiting for room, which has no predecessor to wait for.

  - scenario: "*"
    shows_in: Repro/port_between_canaries
    check: resources-exclusive
    kind: [port-shared, core-shared, overcommitted]
    cause: canary-has-no-predecessor
    upstream: "#24904"
    reason: One plan stops a canary and gives its resources to the next version's, which has no predecessor to wait for.

  - scenario: "*"
    shows_in: Repro/port_taken_by_moving_sibling
    check: resources-exclusive
    kind: [port-shared, core-shared, overcommitted]
    cause: moving-sibling-has-another-predecessor
    upstream: "#24904"
    reason: One plan stops an allocation and gives its resources to the replacement of another, which waits only for that other.

  - scenario: "*"
    shows_in: Repro/port_freed_during_poststop
    check: resources-exclusive
    kind: [port-shared, core-shared, overcommitted]
    cause: freed-when-one-task-fails
    reason: >-
      An allocation's resources are given away as soon as one of its tasks has failed, though others are still stopping or its poststop task runs.
      The docs of the network block promise a static port to one allocation on a node.

  - scenario: "*"
    shows_in: Overlap/port_after_purge
    check: [resources-exclusive, blocked-while-held]
    kind: [port-shared, core-shared, overcommitted, wrong-evaluation]
    cause: freed-when-purged
    releases: "< 1.4 || >= 1.5.13, < 1.6 || >= 1.6.6, < 1.7 || >= 1.7.3"
    reason: A purged job's port is given away while its task still runs.

  - scenario: "*"
    shows_in: [Overlap/static_port, Docker/static_port_in_docker, Overlap/memory_held, Overlap/cpu_held, Overlap/cores_held, Repro/system_restarted_at_reconnect]
    check: [resources-exclusive, blocked-while-held, never-together]
    kind: [port-shared, core-shared, overcommitted, wrong-evaluation, not-after]
    cause: freed-when-told-to-stop
    releases: "< 1.4"
    upstream: "#10446"
    reason: The scheduler gives resources away as soon as their allocation is told to stop.

  - scenario: Overlap/system_port_blocks_others
    check: others-updated-in-place
    kind: [wrong-evaluation, not-at-version]
    cause: system-update-collides-with-itself
    releases: ">= 1.4"
    upstream: "#18509"
    reason: A system job's old and new allocation collide on its port, which keeps other jobs off the node.

  - scenario: "*"
    shows_in: Repro/shared_port_restarts_neighbour
    check: stop-has-cause
    kind: needless-restart
    cause: shared-port-fails-update-in-place
    releases: ">= 1.4"
    upstream: "#18509"
    reason: While a stopping allocation and its successor share a port, another job's update on that node restarts its tasks, though it needs no restart.

  - scenario: "*"
    shows_in: [Overlap/port_collision_reason, Repro/unnamed_port_collision]
    check: [collision-named, expect-1]
    kind: [wrong-evaluation, no-match]
    cause: port-collision-not-counted
    releases: "< 1.5.15 || >= 1.6, < 1.6.8 || >= 1.7, < 1.7.5"
    upstream: "#19827, #19933"
    reason: A port collision that preemption cannot solve is left out of the metrics.

  - scenario: "*"
    shows_in: Overlap/one_dynamic_port
    check: [no-panic, evaluations-finish, runs]
    kind: [recovered, still-pending, too-few, port-closed]
    cause: dynamic-range-of-one-port
    function: getDynamicPortsStochastic
    releases: "< 1.4.11 || >= 1.5, < 1.5.7"
    upstream: "#17619"
    reason: The scheduler panics on a dynamic range of one port.

  - scenario: "*"
    shows_in: Overlap/cores_after_update
    check: [resources-stable, resources-exclusive, keeps-its-cores]
    kind: [cores-changed, core-shared, wrong-state, unwanted]
    cause: cores-chosen-afresh
    releases: "< 1.8.13 || >= 1.9, < 1.9.9 || >= 1.10, < 1.10.1"
    upstream: "#18549, #25705"
    reason: An in-place update chooses an allocation's cores afresh.

  # Replacements

  - scenario: "*"
    shows_in: Repro/distinct_property_after_failure
    check: [placement-fits, scores-right]
    kind: [distinct-property, wrong-spread]
    cause: failed-alloc-subtracted-from-property
    reason: >-
      A failed allocation's value is counted as one too few when it is replaced, which skews a spread and can exceed the limit of distinct_property.
      The docs of the constraint block promise that limit.

  - scenario: "*"
    shows_in: [Reconnect/pinned_job, Docker/pinned_job_in_docker]
    check: [placement-has-cause, no-extra-allocation]
    kind: too-many
    cause: replaced-before-client-reports
    releases: ">= 1.3, < 1.3.8 || >= 1.4, < 1.4.3"
    upstream: "#15068"
    reason: A returning node is given a replacement before it has reported on its unknown allocation.

  - scenario: "*"
    shows_in: [Reconnect/reconnect_failed_replacement, Reconnect/reconnect_failed_chain]
    check: [stop-has-cause, original-kept]
    kind: [no-cause, too-few, wrong-allocs, disturbed]
    cause: failed-replacement-preferred
    releases: ">= 1.3, < 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#15483, #16609"
    reason: At reconnect a running original is stopped in favour of a failed replacement.

  - scenario: "*"
    shows_in: Reconnect/reconnect_failed_chain
    check: [stop-has-cause, original-kept]
    kind: [no-cause, too-few, wrong-allocs, disturbed]
    cause: failed-chain-preferred
    releases: ">= 1.5.17, < 1.6 || >= 1.6.10, < 1.7 || >= 1.7.7, < 1.7.14 || >= 1.8, < 1.8.6 || >= 1.9, < 1.9.1 || >= 1.11, < 2.0.4"
    upstream: "#24165"
    reason: At reconnect a running original is stopped in favour of a chain of failed replacements.

  - scenario: "*"
    shows_in: Reconnect/reconnect_failed_chain
    check: [stop-has-cause, original-kept]
    kind: [no-cause, too-few, wrong-allocs, disturbed]
    cause: failed-chain-preferred
    releases: ">= 2.0.4"
    intermittent: true
    upstream: "#24165, #27971"
    reason: At reconnect either a running original or the last of a chain of failed replacements is stopped, by the order of a Go map.

  - scenario: "*"
    shows_in: Reconnect/reconnect_failed_chain
    check: placement-has-cause
    kind: too-many
    cause: rescheduled-while-original-reconnects
    intermittent: true
    reason: A failed replacement whose delay ends just as the original reconnects is rescheduled, although the original runs.

  - scenario: "*"
    shows_in: Reconnect/reconnect_failed_replacement
    check: [stop-has-cause, original-kept]
    kind: [no-cause, too-few, wrong-allocs, disturbed]
    cause: failed-replacement-preferred
    releases: ">= 1.5.17, < 1.6 || >= 1.6.10, < 1.7 || >= 1.7.7, < 1.7.14 || >= 1.8, < 1.8.6 || >= 1.9, < 1.9.1"
    intermittent: true
    upstream: "#24165"
    reason: At reconnect a running original is stopped in favour of a failed replacement.

  - scenario: "*"
    shows_in:
      - Reconnect/reconcile_strategy
      - Reconnect/keep_original
      - Reconnect/keep_replacement
      - Reconnect/best_score
      - Reconnect/longest_running
      - Reconnect/reconnect_failed_replacement
      - Reconnect/reconnect_failed_chain
    check: [stop-has-cause, service-converges, replacement-kept, right-one-kept, original-kept, indexes-distinct]
    kind: [no-cause, too-many, too-few, wrong-state, wrong-allocs, disturbed, process-alive, repeated]
    cause: original-not-linked
    releases: "< 1.8.14 || >= 1.9, < 1.9.10 || >= 1.10, < 1.10.2"
    intermittent: true
    upstream: "#25799"
    reason: >-
      One time in eight an original is not linked to its replacement. The reconcile strategy is then ignored, and either is stopped as one too many.
      If the plan that stops the original also reconnects it, both run until the job is evaluated again.

  - scenario: "*"
    shows_in: Reconnect/reconnect_failed_chain
    check: [service-converges, failures-rescheduled]
    kind: too-few
    cause: failed-replacement-of-unknown
    releases: ">= 1.4.14, < 1.5 || >= 1.5.10, < 1.5.17 || >= 1.6.3, < 1.6.10 || >= 1.7, < 1.7.7"
    reason: The failed replacement of an unknown allocation is not rescheduled.

  - scenario: "*"
    shows_in: [Reconnect/flapping, Reconnect/reconnect_failed_replacement]
    check: own
    kind: [too-many, too-few, wrong-allocs, wrong-state, wrong-status, wrong-deployment, disturbed, no-match, still-matches]
    cause: heartbeat-expires-at-return
    intermittent: true
    reason: >-
      A disconnected node that returns just as its heartbeat runs out once more is marked down, and its allocations are lost.
      The docs of the disconnect block promise that they last until lost_after.

  - scenario: "*"
    shows_in: Reconnect/fail_after_reconnect
    check: [service-converges, batch-converges, rescheduled]
    kind: too-few
    cause: failed-after-reconnect
    releases: "< 1.8.14 || >= 1.9, < 1.9.10 || >= 1.10, < 1.10.2"
    upstream: "#12809, #25923"
    reason: A reconnected allocation that fails is not rescheduled.

  - scenario: "*"
    shows_in: Repro/replacement_of_unknown_lost
    check: service-converges
    kind: too-few
    cause: replacement-of-unknown-lost
    releases: ">= 1.8"
    reason: >-
      An unknown allocation counts as present once it has had a replacement, so nothing is placed when that one is lost.
      The docs of the disconnect block promise a replacement.

  - scenario: "*"
    shows_in: Repro/fails_while_reconnecting
    check: service-converges
    kind: too-few
    cause: failed-before-running-again
    releases: ">= 1.11.2"
    reason: >-
      An allocation that reconnects as pending and fails before it runs again gets no evaluation, so it is not rescheduled.
      The docs of the reschedule block promise a replacement.

  - scenario: Reconnect/disconnect_no_reschedule
    check: obeys-reschedule
    kind: too-many
    cause: replaced-at-once
    releases: "< 1.4.14 || >= 1.5, < 1.5.10 || >= 1.6, < 1.6.3 || >= 1.8, < 1.11.2"
    upstream: "#16515, #18701, #27053"
    reason: An unknown allocation is replaced at once, whatever its reschedule block says.

  - scenario: "*"
    shows_in: Reconnect/replace_false_alone
    check: [disconnect-paced, not-replaced]
    kind: [replace-false-ignored, too-many]
    cause: replace-false-without-lost-after
    releases: ">= 1.8, < 1.11.2"
    upstream: "#27028"
    reason: Without lost_after, replace = false is ignored.

  - scenario: "*"
    shows_in: Reconnect/lost_after_expiry
    check: [placement-has-cause, service-converges, indexes-distinct]
    kind: [too-many, repeated]
    cause: timeout-evaluation-before-expiry
    releases: ">= 1.8, < 1.11.2"
    intermittent: true
    reason: >-
      The evaluation that is to end a disconnect window can run a moment before the window ends, and then replaces the allocation a second time.
      The docs of the disconnect block promise one replacement.

  - scenario: Reconnect/disconnect_during_canary
    check: [service-converges, old-version-replaced]
    kind: too-few
    cause: unknown-replacement-found-no-room
    releases: "< 1.4.14 || >= 1.5, < 1.5.10 || >= 1.6, < 1.6.3 || >= 1.8"
    upstream: "#16644"
    reason: During a canary, an unknown allocation's replacement that finds no room is never placed.

  - scenario: "*"
    shows_in: Reconnect/disconnect_no_room
    check: [service-converges, placed-once-there-is-room]
    kind: too-few
    cause: unknown-replacement-found-no-room
    upstream: "#26523"
    reason: An unknown allocation's replacement that finds no room is never placed.

  - scenario: "*"
    shows_in: Reconnect/disconnect_during_canary
    check: [service-converges, original-stays-unknown, old-version-replaced]
    kind: [too-few, wrong-status]
    cause: unknown-stopped-during-canary
    releases: ">= 1.4.14, < 1.5 || >= 1.5.10, < 1.6 || >= 1.6.3, < 1.8"
    upstream: "#16644"
    reason: During a canary, an unknown allocation whose replacement finds no room is stopped.

  - scenario: "*"
    shows_in: Reconnect/update_during_cut
    check: [deployment-counts, placement-has-cause, service-converges, indexes-distinct]
    kind: [wants-too-many, too-many, repeated]
    cause: replaced-unknown-counted-in-update
    releases: ">= 1.4.14, < 1.5 || >= 1.5.10, < 1.6 || >= 1.6.3"
    reason: An update counts an unknown allocation as well as its replacement, so it wants, and can place, one too many.

  - scenario: "*"
    shows_in: Repro/scale_during_cut
    check: service-converges
    kind: too-few
    cause: replaced-unknown-counted-in-scaling
    releases: ">= 1.4.14, < 1.5 || >= 1.5.10, < 1.6 || >= 1.6.3"
    reason: >-
      An unknown allocation that has been replaced still counts towards the group, so scaling up places one too few.
      The docs of the group block promise that count instances run.

  - scenario: "*"
    shows_in: Update/lost_during_canary
    check: [service-converges, lost-replaced]
    kind: too-few
    cause: lost-found-no-room-during-canary
    upstream: "#8671"
    reason: During a canary, lost allocations that find no room at once are never replaced.

  - scenario: "*"
    shows_in: Update/lost_after_failed_deployment
    check: [service-converges, lost-replaced]
    kind: too-few
    cause: lost-found-no-room-after-failed-deployment
    upstream: "#3093, #2961"
    reason: After a failed deployment, lost allocations that find no room at once, or that wait for stop_on_client_after, are never replaced.

  - scenario: "*"
    shows_in: Repro/lost_replaced_by_sibling
    check: service-converges
    kind: too-few
    cause: lost-placement-taken-by-failed
    upstream: "#2961"
    reason: While a deployment holds placements back, the one that is due to a lost allocation goes to a failed one.

  - scenario: "*"
    shows_in: Repro/unknown_gets_new_version
    check: [task-sees-job, task-has-its-share, templates-followed, resources-granted, services-match]
    kind: [stale-config, stale-env, env-missing, wrong-env, mount-missing, mount-writable, stale-mount, wrong-user, wrong-memory-limit, file-missing, wrong-content, stale-content, not-as-asked, not-registered, wrong-port]
    cause: unknown-given-new-version
    releases: ">= 1.11.2"
    reason: An unknown allocation whose replacement finds no room is given the job's new version, and goes on running the old one.

  - scenario: "*"
    shows_in: Repro/stop_after_during_canary
    check: service-converges
    kind: too-few
    cause: stop-after-during-canary
    upstream: "#8671"
    reason: >-
      During a canary only the evaluation that finds an allocation lost replaces it, and stop_on_client_after leaves that to a later one.
      The docs of stop_on_client_after promise a replacement once that time has passed.

  - scenario: "*"
    shows_in: Repro/stop_after_never_replaced
    check: [service-converges, deployment-counts]
    kind: [too-few, wants-too-few]
    cause: stop-after-on-disconnected-node
    releases: "< 1.11.2"
    reason: >-
      On a node that another job keeps disconnected, a lost allocation is taken for newly lost at each look, so its wait never ends.
      The docs of stop_on_client_after promise a replacement once that time has passed.

  - scenario: "*"
    shows_in: Repro/reschedule_finds_no_room
    check: [service-converges, batch-converges]
    kind: too-few
    cause: first-reschedule-found-no-room
    releases: ">= 1.8.19, < 1.9 || >= 1.10.7, < 1.11 || >= 1.11.1"
    reason: >-
      The note of a first reschedule that found no room leaves a tracker with no events, which the scheduler takes for no attempts left.
      The docs of the reschedule block promise the given number of attempts.

  - scenario: "*"
    shows_in: Repro/healthy_then_failed
    check: service-converges
    kind: too-few
    cause: failed-as-deployment-succeeds
    reason: >-
      One evaluation leaves a failed allocation to its deployment, and ends that deployment because the allocation was once healthy.
      The docs of the reschedule block promise a replacement after the delay.

  - scenario: "*"
    shows_in: Repro/finished_batch_runs_again
    check: placement-has-cause
    kind: ran-again
    cause: finished-alloc-marked-lost
    releases: "< 1.11.2"
    reason: >-
      On a disconnected node, every allocation without a disconnect window is marked lost, even one that has succeeded.
      The docs of the batch scheduler promise a run until it exits successfully, and no further.

  - scenario: "*"
    shows_in: Repro/lost_batch_counts_as_done
    check: stop-has-cause
    kind: no-cause
    cause: killed-lost-alloc-counts-as-done
    releases: "< 1.11.2"
    reason: >-
      A lost batch allocation that its client has killed counts as a success, which leaves its replacement one too many.
      The docs of the batch scheduler promise a run until it exits successfully.

  # Clients that are away, and come back

  - scenario: "*"
    shows_in: Reconnect/purge_while_cut_off
    check: [processes-match, purged-tasks-stop]
    kind: [alloc-forgotten, process-alive]
    cause: purge-missed-by-client
    releases: ">= 1.5.13, < 1.6 || >= 1.6.6, < 1.7 || >= 1.7.3, < 1.10.15 || >= 1.11, < 1.11.9 || >= 2.0, < 2.0.5"
    upstream: "#28242, #28394"
    reason: A client can miss that an allocation was deleted, and runs its task on.

  - scenario: "*"
    shows_in: Generated/runtimes_wipe_and_collection
    check: hosts-cleaned-up
    kind: folder-left
    cause: collection-missed-by-client
    releases: ">= 1.5.13, < 1.6 || >= 1.6.6, < 1.7 || >= 1.7.3, < 1.10.15 || >= 1.11, < 1.11.9 || >= 2.0, < 2.0.5"
    upstream: "#28242, #28394"
    intermittent: true
    reason: A client can miss that an allocation was collected, and keeps its folder.

  - scenario: "*"
    shows_in: Reconnect/stop_after_many
    check: [settles, client-stops-tasks]
    kind: [stop-after-ignored, process-alive]
    cause: stop-after-with-several-allocs
    releases: "< 1.8.14 || >= 1.9, < 1.9.10 || >= 1.10, < 1.10.2"
    upstream: "#24679, #25946"
    reason: With more than one allocation, a cut-off client never gets round to stopping them.

  - scenario: "*"
    shows_in: Repro/stop_after_waits_for_service
    check: [settles, kill-paced]
    kind: [stop-after-ignored, killed-late]
    cause: stop-after-waits-for-deregistration
    releases: ">= 1.5"
    reason: >-
      A cut-off client waits for the servers to deregister a service before it signals the task, which runs on beside its replacement.
      The docs of stop_on_client_after promise the signal once that time has passed.

  - scenario: "*"
    shows_in: Reconnect/restart_while_cut_off
    check: [processes-match, restart-paced, restart-harmless, same-process]
    kind: [process-gone, reported-ended, cannot-start-again, task-failed, disturbed]
    cause: service-fails-at-restart-while-cut-off
    upstream: "#26079, #24461"
    reason: An agent that starts while cut off fails the running allocations that have a Nomad service.

  - scenario: "*"
    shows_in: Reconnect/stop_during_cut
    check: [settles, task-stops]
    kind: [alloc-not-stopped, process-alive]
    cause: stop-taken-for-reconnect
    releases: ">= 1.7.2, < 1.11.2"
    reason: A client takes the stop of an unknown allocation for a reconnect, and runs its task on.

  - scenario: "*"
    shows_in: Repro/reconnect_forgets_task
    check: no-panic
    kind: crash
    cause: reconnect-saved-without-job
    function: LookupTaskGroup
    releases: "< 1.5.16 || >= 1.6, < 1.6.9 || >= 1.7, < 1.7.6"
    reason: A reconnect saves the allocation without its job, and an agent that starts from that record panics.

  - scenario: "*"
    shows_in: Repro/reconnect_forgets_task
    check: processes-match
    kind: [reported-ended, process-gone]
    cause: reconnect-saved-without-job
    releases: ">= 1.5.16, < 1.6 || >= 1.6.9, < 1.7 || >= 1.7.6"
    reason: >-
      A reconnect saves the allocation without its job, and an agent that starts from that record drops it, and with it the handle of its task.
      The docs of job stop promise that its allocations end.

  - scenario: "*"
    shows_in: Repro/service_gone_after_node_down
    check: services-match
    kind: not-registered
    cause: services-deleted-with-down-node
    releases: ">= 1.7.2, < 1.11.2"
    reason: >-
      The services of a down node are deleted, and an allocation that is kept without lost_after never registers them again.
      The docs of the service block name only a task's end as a reason to deregister.

  - scenario: "*"
    shows_in: Repro/sysbatch_node_stays_initializing
    check: settles
    kind: node-not-ready
    cause: sysbatch-never-unknown
    releases: ">= 1.6.15, < 1.7 || >= 1.7.12, < 1.8 || >= 1.8.4"
    upstream: "#23858"
    reason: >-
      A sysbatch allocation never becomes unknown, so the returning client has nothing to report, and the servers wait for that for ever.
      The docs of the disconnect block promise a reconnect within lost_after.

  - scenario: "*"
    shows_in: Repro/failed_sibling_spoils_disconnect
    check: settles
    kind: node-not-ready
    cause: failed-sibling-in-disconnect-plan
    releases: ">= 1.11.2"
    reason: >-
      The plan that marks a node's allocations unknown is rejected if a failed one there awaits its replacement, so the returning client has nothing to report, and its node is never ready.
      The docs of the disconnect block promise a reconnect within lost_after.

  - scenario: "*"
    shows_in: Repro/system_node_stays_initializing
    check: settles
    kind: node-not-ready
    cause: finished-alloc-keeps-node-disconnected
    releases: "< 1.11.3"
    reason: >-
      A finished allocation's disconnect window makes the node disconnected, the system allocation stays running, and the servers
      wait for ever for a report on it. The docs of the disconnect block promise a reconnect within lost_after.

  - scenario: "*"
    shows_in: Repro/replacement_waits_for_ever
    check: settles
    kind: alloc-not-stopped
    cause: predecessor-stopping-on-disconnected-node
    releases: ">= 1.11.2"
    reason: >-
      A stopping allocation on a disconnected node is never marked lost, and its replacement's wait for it outlasts even a stop.
      The docs of the disconnect block promise that without one, an allocation on a silent node is lost and replaced.

  - scenario: "*"
    shows_in: Repro/disk_copy_never_ends
    check: settles
    kind: alloc-not-stopped
    cause: disk-copy-from-silent-node
    reason: >-
      The request for a previous allocation's disk has no time-out, and a stop does not cancel it.
      The docs of the ephemeral_disk block promise only a best effort, and those of job stop an end.

  # Drains

  - scenario: "*"
    shows_in: [Drain/disconnected_node, Docker/disconnected_node_in_docker]
    check: [deployment-counts, deployment-wants-count]
    kind: [wants-too-few, wrong-deployment]
    cause: purged-unknown-counted-as-migrating
    releases: ">= 1.3, < 1.5.13 || >= 1.6, < 1.6.6 || >= 1.7, < 1.7.3"
    upstream: "#12469"
    reason: A purged job's unknown allocation counts as a migration, so the next deployment wants one too few.

  - scenario: "*"
    shows_in: [Drain/disconnected_node_migrate_flag, Docker/disconnected_node_migrate_flag_in_docker]
    check: unknown-not-marked
    kind: wrong-state
    cause: unknown-marked-by-drain
    upstream: "#12469"
    reason: The drainer marks unknown allocations for migration; upstream chose to ignore the mark in the reconciler.

  - scenario: "*"
    shows_in: [Drain/drain_complete_early, Drain/system_outlives_drained_service]
    check: [drain-waits, waits-for-tasks, system-stops-last]
    kind: [completed-early, system-stopped-early, wrong-node-state, disturbed]
    cause: gone-when-told-to-stop
    releases: "< 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#14293, #14348"
    reason: A drain takes an allocation for gone as soon as it is told to stop.

  - scenario: "*"
    shows_in: Drain/drain_max_parallel
    check: [migration-paced, one-at-a-time]
    kind: [too-many-at-once, too-many]
    cause: marked-allocs-counted-as-healthy
    releases: "< 1.10.3"
    intermittent: true
    upstream: "#25979, #26175"
    reason: The drainer counts allocations that it has already marked as healthy, and moves too many.

  - scenario: "*"
    shows_in: Repro/drain_outlasts_sysbatch
    check: settles
    kind: drain-not-ended
    cause: sysbatch-not-watched-by-drainer
    reason: >-
      The drainer waits for a sysbatch allocation, and does not watch it, so the empty node drains until its deadline.
      The docs of node drain promise a wait only until such work completes.

  - scenario: "*"
    shows_in: Repro/drain_outlasts_purge
    check: settles
    kind: drain-not-ended
    cause: purged-job-dropped-by-drainer
    reason: >-
      The drainer forgets a purged job without a look at its node, so the empty node drains until its deadline.
      The docs of node drain promise a wait for batch work only until it ends.

  - scenario: "*"
    shows_in: Repro/drain_outlasts_lost
    check: settles
    kind: drain-not-ended
    cause: lost-job-dropped-by-drainer
    releases: ">= 1.3.14, < 1.4 || >= 1.4.9, < 1.5 || >= 1.5.4"
    reason: >-
      The drainer stops watching a job whose allocations are lost, and misses their end once their client has reported them again.
      The docs of node drain promise an end once all have stopped.

  - scenario: "*"
    shows_in: Repro/drain_outlasts_stop
    check: settles
    kind: drain-not-ended
    cause: stopping-when-drain-began
    releases: ">= 1.3.14, < 1.4 || >= 1.4.9, < 1.5 || >= 1.5.4"
    reason: >-
      The drainer waits for an allocation that is already stopping when the drain begins, and does not watch it,
      so the empty node drains until its deadline. The docs of node drain promise an end once all have stopped.

  - scenario: "*"
    shows_in: [Failover/leader_cut_off_in_drain, Failover/leader_killed_in_drain]
    check: [settles, completes]
    kind: [drain-not-ended, wrong-node-state]
    cause: stopping-when-leader-changed
    releases: ">= 1.3.14, < 1.4 || >= 1.4.9, < 1.5 || >= 1.5.4"
    intermittent: true
    reason: >-
      A new leader waits for an allocation that the old one had told to stop, and does not watch it,
      so the empty node drains until its deadline. The docs of node drain promise an end once all have stopped.

  - scenario: "*"
    shows_in: Repro/drain_misses_stop
    check: settles
    kind: [drain-not-ended, drain-not-moving]
    cause: ended-while-drainer-marks
    intermittent: true
    reason: >-
      The drainer overlooks an allocation that ends while it marks others, so the empty node drains until its deadline,
      or the drainer misses that job's next drain. The docs of node drain promise an end once all have stopped.

  - scenario: "*"
    shows_in: Repro/forced_drain_waits
    check: [settles, expect-1, expect-2, expect-3, expect-4]
    kind: [drain-past-deadline, no-match]
    cause: forced-drain-waits-for-another
    intermittent: true
    reason: >-
      The drainer takes the deadline of a forced drain for "none found yet" while it looks for the earliest, in the order of a Go map.
      The docs of node drain promise that -force removes the allocations at once.

  - scenario: Drain/batch_drain_replaced
    check: not-replaced
    kind: too-many
    cause: drained-batch-migrated
    releases: "< 1.8.18 || >= 1.9, < 1.10.6"
    upstream: "#26929, #26961"
    reason: Drained batch work is replaced, against the docs.

  - scenario: "*"
    shows_in: Drain/batch_drain_reenable
    check: [placement-has-cause, not-replaced]
    kind: [ran-again, too-many]
    cause: drained-batch-replaced-on-node-update
    releases: "< 1.10.14 || >= 1.11, < 1.11.8 || >= 2.0, < 2.0.4"
    upstream: "#28008, #28018"
    reason: Drained batch work is replaced when its node becomes eligible again.

  # Updates

  - scenario: "*"
    shows_in: Repro/system_update_stalls_after_failure
    check: system-converges
    kind: stale-version
    cause: failed-system-deployment-stays-current
    releases: ">= 1.11"
    reason: >-
      After a system job's deployment has failed, its next version gets no deployment, and stays off the nodes that the first step did not reach.
      The docs of the update block promise a rolling update of every node.

  - scenario: "*"
    shows_in: Repro/system_update_outlives_deployment
    check: update-paced
    kind: after-failure
    cause: system-update-ignores-failed-deployment
    releases: ">= 1.11"
    reason: >-
      A system job's update goes on to the other nodes after its deployment has failed.
      The docs of the update block promise that it waits for each step to be healthy.

  - scenario: "*"
    shows_in: Repro/health_lost_in_update
    check: health-paced
    kind: never-decided
    cause: health-watched-from-stale-copy
    intermittent: true
    reason: >-
      An allocation that is updated in place just as its tasks start is never found healthy.
      The docs of the update block promise health after min_healthy_time.

  - scenario: "*"
    shows_in: [VolumeMount/add_and_revert, Docker/add_and_revert_in_docker, VolumeMount/remove_mount, VolumeMount/change_destination, VolumeMount/read_only]
    check: [task-sees-job, replaced, mount-added, mounts-follow-job]
    kind: [mount-missing, mount-writable, stale-mount, wrong-status, wrong-mounts]
    cause: mounts-changed-in-place
    releases: "< 1.1.15 || >= 1.2, < 1.2.9 || >= 1.3, < 1.3.2"
    upstream: "#13008"
    reason: A change of volume mounts is made in place, so the task never sees it.

  - scenario: "*"
    shows_in: SystemDC/wildcard_datacenter
    check: [stop-has-cause, in-place]
    kind: [needless-restart, not-at-version]
    cause: wildcard-datacenter-is-destructive
    releases: "< 1.5.1"
    upstream: "#16362"
    reason: Every update of a job with a wildcard datacenter is destructive.

  - scenario: "*"
    shows_in: [Update/affinity_update, Repro/affinity_weight]
    check: [stop-has-cause, in-place]
    kind: [needless-restart, not-at-version]
    cause: affinity-change-is-destructive
    releases: "< 1.10"
    upstream: "#25070, #25109"
    reason: A change of an affinity or a spread is destructive.

  - scenario: "*"
    shows_in: SystemDC/canary_datacenter
    check: [placement-fits, old-datacenter]
    kind: [wrong-datacenter, wrong-allocs]
    cause: old-version-placed-in-new-datacenters
    releases: "< 1.4.11 || >= 1.5, < 1.5.7"
    upstream: "#17652"
    reason: During a canary, an old version's replacement goes to the new version's datacenters.

  - scenario: "*"
    shows_in: Repro/sticky_disk_keeps_datacenter
    check: placement-fits
    kind: [wrong-datacenter, wrong-pool]
    cause: sticky-disk-keeps-node
    releases: "< 1.8.18 || >= 1.9, < 1.10.6"
    upstream: "#26662"
    reason: A group with a sticky disk stays on its node when the job is given another datacenter or pool.

  - scenario: Update/check_after_update
    check: check-passes-at-first
    kind: [check-failing, wrong-deployment]
    cause: check-not-interpolated
    releases: "< 1.4.14 || >= 1.5, < 1.5.10 || >= 1.6, < 1.6.3"
    upstream: "#18584"
    reason: Nomad service checks are not interpolated.

  - scenario: Update/check_after_update
    check: check-passes
    kind: [check-failing, wrong-deployment]
    cause: check-not-interpolated-after-update
    releases: ">= 1.4.14, < 1.5 || >= 1.5.10, < 1.6 || >= 1.6.3, < 1.8.12 || >= 1.9, < 1.9.8"
    upstream: "#25269, #25373"
    reason: An in-place update leaves a Nomad service check uninterpolated.

  - scenario: Update/restart_policy_update
    check: new-policy-applies
    kind: [wrong-status, too-many]
    cause: restart-policy-changed-in-place
    upstream: "#20011, #8350"
    reason: A new restart policy is taken in place, and not applied.

  - scenario: Update/lifecycle_update
    check: clean-exit-is-final
    kind: not-at-version
    cause: lifecycle-changed-in-place
    upstream: "#9542"
    reason: A new lifecycle block is taken in place, and not applied.

  - scenario: "*"
    shows_in: [Repro/failed_surplus_counts, Repro/scale_down_keeps_failed]
    check: [deployment-counts, choice-right]
    kind: [wants-too-many, stopped-low-index]
    cause: failed-surplus-counted-as-updates
    releases: "< 2.0.4"
    upstream: "#27971"
    reason: >-
      Failed allocations that await their reschedule are never dropped as too many. Healthy ones are stopped in their place, and they count as updates,
      so the deployment cannot succeed. The docs of the update block promise success once the group's allocations are healthy.

  - scenario: "*"
    shows_in: Repro/chained_replacement_repeats_index
    check: indexes-distinct
    kind: repeated
    cause: unknown-chain-takes-index-zero
    releases: ">= 1.6.3"
    reason: >-
      When an unknown allocation's replacement becomes unknown too, the next replacement gets the index 0, whichever it had.
      The docs of NOMAD_ALLOC_INDEX promise an index that is unique within a job's version.

  - scenario: "*"
    shows_in: Repro/canary_growth_repeats_index
    check: indexes-distinct
    kind: repeated
    cause: canary-index-given-again
    releases: "< 1.4.14 || >= 1.5, < 1.5.10 || >= 1.6, < 1.6.3"
    upstream: "#10727, #18873"
    reason: An update with canaries that also changes the count gives one index to two allocations.

  - scenario: "*"
    shows_in: Repro/paused_deployment_times_out
    check: deployment-follows-policy
    kind: [failed-while-paused, failed-early]
    cause: progress-deadline-runs-while-paused
    releases: "< 2.0.1"
    upstream: "#27804"
    reason: The progress deadline of a paused deployment runs on, and fails it.

  - scenario: "*"
    shows_in: Repro/signal_template_mid_restart
    check: restart-paced
    kind: failed-by-client
    cause: change-signal-while-restarting
    releases: "< 2.0.3"
    upstream: "#27960"
    reason: A template with the change_mode signal that changes while its task waits to restart fails the task.

  # Jobs

  - scenario: "*"
    shows_in: Repro/check_index_race
    check: commands-obeyed
    kind: check-index-ignored
    cause: check-index-checked-too-early
    releases: "< 2.0.1"
    upstream: "#27832"
    intermittent: true
    reason: Several registrations that arrive at once with the same check index are all taken.

  - scenario: "*"
    shows_in: Repro/finished_job_pending_by_prefix
    check: job-status-derived
    kind: wrong-status
    cause: status-from-evaluations-of-longer-id
    releases: ">= 1.9.6, < 1.11.3"
    upstream: "#27516"
    reason: A job that has ended is pending while another, whose ID starts with its ID, has an evaluation waiting.

  - scenario: "*"
    shows_in: Repro/job_version_goes_back
    check: [versions-advance, writes-kept]
    kind: [job-went-back, job]
    cause: stable-version-made-current
    reason: >-
      Marking an old version as stable makes it the current job again, and so does a deployment that succeeds just as the next version is registered.
      The docs of job versions promise a higher number for each change.

  - scenario: "*"
    shows_in: Repro/periodic_overlaps_after_server_restart
    check: periodic-paced
    kind: overlap
    cause: new-leader-forces-launch
    releases: "< 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#14505, #16583"
    reason: A new leader makes up for a launch that prohibit_overlap had skipped, though the earlier one still runs.

  - scenario: "*"
    shows_in: Repro/namespaces_and_pools
    check: scores-right
    kind: wrong-anti-affinity
    cause: namesake-counted-as-own
    reason: A job is kept away from the allocations of a job with the same ID in another namespace. The docs of placement promise that only for its own.

  - scenario: "*"
    shows_in: Repro/spread_remainder_given_to_each
    check: scores-right
    kind: wrong-spread
    cause: spread-remainder-given-to-each
    releases: "< 1.3.15 || >= 1.4, < 1.4.10 || >= 1.5, < 1.5.6"
    upstream: "#11823, #17195"
    reason: Each value that a spread block does not name is given the whole share that its targets leave over.

  - scenario: "*"
    shows_in: Repro/purge_waits_for_other_jobs
    check: processes-match
    kind: alloc-forgotten
    cause: destroys-blocked-by-shutdown-delays
    reason: >-
      A client destroys two deleted allocations at a time, and two that wait out a shutdown delay keep all others running.
      The docs of job stop promise that its allocations end.

  - scenario: "*"
    shows_in: Repro/plan_omits_group_spread
    check: plan-foretells
    kind: diff-omits-change
    cause: group-field-not-in-diff
    reason: A plan's diff leaves out a change to a group's spread or its max_run_duration. The docs of job plan promise a diff of the job.

  - scenario: "*"
    shows_in: Repro/plan_counts_dropped_canaries
    check: [plan-foretells, indexes-distinct]
    kind: [counts-differ, out-of-range]
    cause: canaries-capped-at-count
    releases: ">= 1.11"
    reason: >-
      A group with more canaries than instances gets only as many at a time as its count, while the plan foretells them all and as many
      other placements as the count. The later canaries repeat a name, and one beyond the count can be the one that stays.
      The docs of job plan promise the result of a dry run of the scheduler.

  - scenario: "*"
    shows_in: Repro/plan_omits_migrate
    check: plan-foretells
    kind: diff-omits-change
    cause: migrate-not-in-diff
    releases: "< 1.8.12 || >= 1.9, < 1.9.8"
    upstream: "#25528"
    reason: A plan's diff leaves out a change to the migrate block.

  - scenario: "*"
    shows_in: Repro/child_takes_scaling_policy
    check: job-status-derived
    kind: scaling-policy-differs
    cause: scaling-policy-taken-by-child
    releases: ">= 1.8"
    reason: A job that is dispatched or launched takes its parent's scaling policy away. The docs of the scaling block promise the policy to the job's autoscaler.

  # System jobs

  - scenario: "*"
    shows_in: Repro/group_inherits_network
    check: [system-converges, batch-converges, stop-has-cause]
    kind: [too-few, needless-restart]
    cause: network-of-another-group-checked
    intermittent: true
    reason: >-
      A group with no network is checked against that of another group, and so kept off the nodes that lack its host network.
      The docs of the system scheduler promise each group on every node that meets its constraints.

  - scenario: "*"
    shows_in: [SystemDC/remove_datacenter, Docker/remove_datacenter_in_docker]
    check: [system-converges, stops-outside]
    kind: [wrong-datacenter, wrong-status, process-alive, port-open]
    cause: system-stays-in-dropped-datacenter
    releases: "< 1.2"
    upstream: "#11391"
    reason: A system job runs on in a datacenter that was taken off its list.

  - scenario: "*"
    shows_in: [Drain/system_after_drain, Repro/system_job_after_drain]
    check: [system-converges, system-returns]
    kind: too-few
    cause: no-system-evaluation-when-eligible
    releases: "= 1.11.2"
    upstream: "#27495, #27499"
    reason: A node that becomes eligible makes no evaluation for system jobs.

  - scenario: "*"
    shows_in: Reconnect/system_reconnect
    check: [settles, becomes-unknown]
    kind: [node-not-ready, wrong-status]
    cause: no-system-evaluation-when-disconnected
    releases: "= 1.11.2"
    upstream: "#27495, #27499"
    reason: A node's change of status makes no evaluation for its system jobs, and the returning node then waits for ever to report on them.

  - scenario: SystemDC/system_resubmit
    check: no-placement-failure
    kind: wrong-evaluation
    cause: filtered-nodes-counted-as-failures
    releases: "< 1.8.14 || >= 1.9, < 1.9.10 || >= 1.10, < 1.10.2"
    upstream: "#12748, #13455, #25850"
    reason: Nodes that a constraint excludes count as failures when nothing else is to be placed.

  - scenario: "*"
    shows_in: SystemDC/system_health_lost
    check: [deployment-counts, all-counted]
    kind: [healthy-too-few, wrong-deployment]
    cause: plan-overwrites-healthy-count
    releases: "< 1.11.3"
    intermittent: true
    upstream: "#27382, #27497"
    reason: A plan can overwrite a system deployment's count of healthy allocations.

  - scenario: "*"
    shows_in: Repro/failed_system_job_loops
    check: versions-advance
    kind: deployment-reopened
    cause: plan-overwrites-deployment-status
    releases: ">= 1.11"
    intermittent: true
    reason: A plan that is made just before a system deployment fails sets it running again. The docs of the update block have a failed deployment stay so.

  - scenario: "*"
    shows_in: Repro/node_update_hurries_system_update
    check: update-paced
    kind: before-stagger
    cause: any-evaluation-ends-stagger
    releases: "< 1.11"
    upstream: "#12109"
    reason: News of any node makes a system job's update take its next step, without waiting for stagger.

  - scenario: "*"
    shows_in: SystemDC/sysbatch_after_gc
    check: [placement-has-cause, runs-once]
    kind: [ran-again, too-many]
    cause: sysbatch-success-collected
    upstream: "#17397"
    reason: Once its allocation is collected, a sysbatch task that has succeeded runs again.

  - scenario: "*"
    shows_in: Upgrade/system_old_clients
    check: [system-converges, health-paced, update-finishes]
    kind: [stale-version, too-few, never-decided, unwanted]
    cause: old-clients-report-no-system-health
    clients: "< 1.11"
    releases: ">= 1.11"
    upstream: "#27382, #27605"
    reason: With clients older than 1.11 a system job's update stalls, also after the fix in 1.11.3.

  - scenario: "*"
    shows_in: Repro/failed_system_job_loops
    check: settles
    kind: failure-loop
    cause: failure-wakes-own-blocked-evaluation
    reason: >-
      A system allocation's failure wakes its job's own blocked evaluation, which places it again and blocks again, with no back-off.
      The docs of the system scheduler promise restarts by the restart block, and no rescheduling.

  - scenario: "*"
    shows_in: Repro/system_group_crashes_leader
    check: no-panic
    kind: crash
    cause: null-group-in-system-deployment
    function: HasPlacedCanaries
    releases: ">= 1.11"
    intermittent: true
    reason: The leader crashes when it takes only a part of a plan for a system job that has several groups.

  - scenario: "*"
    shows_in: Repro/system_restarted_at_reconnect
    check: stop-has-cause
    kind: no-cause
    cause: reconnect-update-finds-node-full
    releases: ">= 1.4, != 1.11.2"
    reason: >-
      A system allocation's reconnect is made as an update in place, which turns destructive if the node seems full.
      The docs of lost_after promise that it carries on without a restart.

  # Host volumes

  - scenario: VolumeMount/sticky_volume_drain
    check: waits-for-its-volume
    kind: too-many
    cause: sticky-claim-ignored
    releases: "< 1.11.3"
    upstream: "#27613"
    reason: A replacement can be placed on another node's volume, in spite of sticky.

  # Only plans show this one, and a history does not hold those. A real placement breaks the check in another way.
  - scenario: VolumeMount/sticky_hides_missing_volume
    check: no-plan-fits
    kind: assertion
    releases: "< 1.10.14 || >= 1.11, < 1.11.8 || >= 2.0, < 2.0.4"
    upstream: "#28097"
    reason: Once a sticky volume fits, the volumes after it are not looked at.

  - scenario: "*"
    shows_in: VolumeMount/sticky_static_volume
    check: [evaluations-finish, refused-or-evaluated]
    kind: [still-pending, wrong-evaluation]
    cause: sticky-on-static-volume
    releases: "< 1.10.14 || >= 1.11, < 1.11.8 || >= 2.0, < 2.0.4"
    upstream: "#27153, #28097"
    reason: Sticky on a static volume makes a plan that cannot be applied.

  - scenario: VolumeMount/delete_volume_in_use
    check: [user-listed, delete-refused]
    kind: [too-few, assertion]
    cause: per-alloc-use-not-counted
    releases: "< 1.10.14 || >= 1.11, < 1.11.8 || >= 2.0, < 2.0.4"
    upstream: "#27896, #28198"
    reason: A per_alloc request does not count as a use of its volume.

  - scenario: "*"
    shows_in: VolumeMount/single_writer_crash
    check: [no-panic, evaluations-finish, scheduler-answers]
    kind: [recovered, still-pending, assertion, wrong-evaluation]
    cause: neighbour-without-group
    function: hostVolumeIsAvailable
    releases: "< 1.10.15 || >= 1.11, < 1.11.9 || >= 2.0, < 2.0.5"
    upstream: "#28301, #28305"
    reason: The scheduler panics on a neighbour whose group is no longer in its job.

  - scenario: "*"
    shows_in: Repro/second_writer_blocks_node
    check: [evaluations-finish, service-converges, system-converges, batch-converges]
    kind: [no-follow-up, too-few, room-unused, canaries-missing]
    cause: two-writers-on-single-writer-volume
    releases: ">= 1.10"
    reason: >-
      The scheduler lets a second writer on to a single-writer volume, and every later plan for that node is then rejected.
      The docs of volume capabilities promise one writer.

  # Recovery

  - scenario: "*"
    shows_in: Repro/forced_drain_waits
    check: task-has-its-share
    kind: logs-unreadable
    cause: start-overwritten-by-metrics
    intermittent: true
    reason: >-
      A client that gathers its metrics just as a task starts can forget the start, and then answers "not started yet" when asked for its logs.
      The docs of alloc logs promise a running task's output.

  - scenario: "*"
    shows_in: [Recovery/reboot_mounts, Repro/secrets_on_disk_after_reboot]
    check: [task-has-its-share, secrets-in-memory]
    kind: [secrets-on-disk, no-match]
    cause: secrets-not-remounted
    releases: "< 1.10.15 || >= 1.11, < 1.11.9 || >= 2.0, < 2.0.5"
    upstream: "#28274, #28345"
    reason: After a reboot, a task's secrets folder is not mounted in memory again, so its secrets are written to the disk.

  - scenario: "*"
    shows_in: Repro/check_crashes_after_upgrade
    check: no-panic
    kind: crash
    cause: check-id-changed-by-upgrade
    function: (*observer).stop
    releases: ">= 1.9.6"
    reason: A client that was upgraded from before 1.9.6 crashes at the next update of an allocation that has a Nomad service check.

  - scenario: "*"
    shows_in: Repro/exec_dies_after_agent_restart
    check: restart-harmless
    kind: task-failed
    cause: executor-dies-of-sigpipe
    releases: "< 2.0"
    cgroups: 1 # only there does libcontainer warn of a hook, into the pipe of the agent that has gone
    upstream: "#27825"
    reason: After its agent's restart, an exec task's executor dies when it runs a change script, and the task with it.

  - scenario: "*"
    shows_in: Repro/change_script_lost_at_agent_restart
    check: restart-harmless
    kind: task-failed
    cause: change-script-after-agent-restart
    releases: "< 1.8.3"
    upstream: "#15851, #23663"
    reason: An agent that has restarted cannot run a template's change script in a task that ran on, and with fail_on_error kills the task.

  - scenario: "*"
    shows_in: Repro/drained_at_shutdown_is_lost
    check: settings-kept
    kind: left-too-soon
    cause: shutdown-cuts-drain-short
    releases: ">= 1.5.4, < 1.10.1"
    upstream: "#25199, #26023"
    reason: An agent with drain_on_shutdown exits after five seconds or at a SIGPIPE, whatever the drain's deadline, and its allocations are lost.

  - scenario: "*"
    shows_in: Recovery/purge_during_plan
    check: no-panic
    kind: crash
    cause: plan-applied-after-purge
    function: applyPlan
    releases: ">= 1.11.2, < 2.0"
    upstream: "#27739"
    intermittent: true
    reason: A plan that is applied after its job's purge leaves a deployment with no job, and the leader dies of cancelling that.

  - scenario: "*"
    shows_in: Recovery/purge_during_plan
    check: evaluations-finish
    kind: still-pending
    cause: plan-applied-after-purge
    releases: ">= 2.0"
    intermittent: true
    reason: A plan that is applied after its job's purge leaves a deployment with no job, and the plan that would cancel that is refused for ever.

  # CSI volumes

  - scenario: "*"
    shows_in: Repro/csi_job_before_volume
    check: [service-converges, batch-converges]
    kind: room-unused
    cause: volume-creation-wakes-nothing
    releases: "< 2.0.5"
    upstream: "#28275"
    reason: A job that waits for a CSI volume stays blocked when the volume is created.

  - scenario: "*"
    shows_in: Repro/csi_second_job_waits
    check: [service-converges, batch-converges]
    kind: room-unused
    cause: claim-release-wakes-nothing
    intermittent: true
    reason: >-
      A job that waits for a single-writer volume stays blocked if the claim on it is released later than the allocation that had it is reported as ended.
      The docs promise that a blocked evaluation runs when there is room.

  - scenario: "*"
    shows_in: Repro/csi_topology_of_several_segments
    check: [service-converges, batch-converges]
    kind: room-unused
    cause: topology-must-be-equal
    releases: "< 1.7.16 || >= 1.8, < 1.8.8 || >= 1.9, < 1.9.4"
    upstream: "#24522"
    reason: A node whose topology has more segments than a volume's cannot have the volume.

  - scenario: "*"
    shows_in: Repro/csi_concurrent_node_calls
    check: volume-calls-safe
    kind: [concurrent-calls, published-before-staged, unstaged-while-published]
    cause: node-calls-not-serialised
    releases: "< 1.8.18 || >= 1.9, < 1.10.6"
    upstream: "#26832"
    reason: A node plugin gets several calls at once for a volume that allocations share.

  - scenario: "*"
    shows_in: Repro/csi_controller_calls
    check: volume-calls-safe
    kind: concurrent-calls
    cause: controller-calls-not-serialised
    releases: "< 1.4.12 || >= 1.5, < 1.5.8 || >= 1.6, < 1.6.1"
    upstream: "#17996"
    reason: A controller gets several calls at once for one volume.

  - scenario: "*"
    shows_in: Repro/csi_volume_leaves_lost_node
    check: volumes-follow-allocs
    kind: claim-left
    cause: claim-on-collected-node
    releases: "< 1.8.12 || >= 1.9, < 1.9.8"
    upstream: "#25428"
    intermittent: true
    reason: The claim of an allocation on a node that has been collected is never released.

  - scenario: "*"
    shows_in: Repro/csi_concurrent_node_calls
    check: volume-calls-safe
    kind: detached-while-mounted
    cause: detached-under-stopping-neighbour
    intermittent: true
    reason: >-
      When allocations that share a volume on a node stop together, the first to end has it detached while the others still have it mounted.
      The CSI specification has a controller's unpublish come only after the node's has succeeded.

  # The first entry that matches names the defect. This cause also matches any plugin that has just started, so it comes second.
  - scenario: "*"
    shows_in: Repro/csi_plugin_dies
    check: volume-calls-safe
    kind: detached-while-mounted
    cause: detached-after-failed-unmount
    reason: >-
      A volume that its client has failed to unmount is detached all the same.
      The CSI specification has a controller's unpublish come only after the node's has succeeded.

  - scenario: "*"
    shows_in: Repro/csi_purge_takes_volume
    check: volume-calls-safe
    kind: [unpublished-in-use, detached-while-mounted]
    cause: claim-of-purged-job-released
    intermittent: true
    reason: The volume of a purged job is unmounted and detached while its task still runs. The docs of shutdown_delay promise the task that time.

  - scenario: "*"
    shows_in: Repro/csi_waiting_alloc_stops
    check: settles
    kind: alloc-not-stopped
    cause: claim-wait-ignores-stop
    reason: An allocation that waits for its claim on a volume does not end when it is told to stop.

  - scenario: "*"
    shows_in: Repro/csi_shared_after_restart
    check: volume-calls-safe
    kind: unstaged-while-published
    cause: volume-users-forgotten
    reason: >-
      After a restart of the agent or the plugin, the first allocation to end has a shared volume unstaged under the others.
      The CSI specification has that come only after every unpublish.

  - scenario: "*"
    shows_in: Repro/csi_system_job_returns
    check: [system-converges, batch-converges]
    kind: too-few
    cause: system-job-evaluated-before-plugin
    intermittent: true
    reason: >-
      A system job with a CSI volume does not return to a node after an outage, since it is evaluated before the plugin is back.
      The docs of the system scheduler promise it on every node that meets its constraints.

  - scenario: "*"
    shows_in: Repro/csi_volume_leaves_lost_node
    check: volumes-follow-allocs
    kind: claim-left
    cause: claim-collection-denied
    releases: ">= 2.0.1"
    intermittent: true
    reason: >-
      The garbage collector is denied the release of a claim on a lost node, so the volume never moves.
      The docs of csi_volume_claim_gc_interval promise that it frees such claims.

  - scenario: "*"
    shows_in: Repro/csi_volume_leaves_lost_node
    check: volumes-follow-allocs
    kind: still-mounted
    cause: unmount-given-up
    intermittent: true
    reason: A node that comes back keeps the mounts of an allocation that has been lost or deleted meanwhile, since its plugin is replaced just then.

  - scenario: "*"
    shows_in: Repro/csi_system_job_returns
    check: volumes-follow-allocs
    kind: still-attached
    cause: detach-skipped-without-controller
    intermittent: true
    reason: A claim that is given up while the controllers are away is released, and its volume is never detached.

  - scenario: "*"
    shows_in: Repro/csi_volume_leaves_lost_node
    check: volume-calls-safe
    kind: staged-before-attached
    cause: attach-skipped-without-controller
    intermittent: true
    reason: One client that cannot reach its controller makes the servers take the plugin for one that has none, and a volume is then staged with no attach.

  - scenario: "*"
    shows_in: Generated/runtimes_update_and_revert
    check: volume-calls-safe
    kind: [staged-before-attached, detached-while-mounted]
    cause: stale-detach-after-attach
    intermittent: true
    reason: A second detach for an allocation that has ended undoes the attach for its successor on the same node.

  - scenario: "*"
    shows_in: Repro/csi_unstaged_under_new_mount
    check: volumes-follow-allocs
    kind: wrong-data
    cause: unstaged-under-new-mount
    releases: "< 1.6.11 || >= 1.7, < 1.7.8"
    upstream: "#20550"
    reason: A volume is unstaged while another allocation is mounting it, whose task then gets an empty folder.

  - scenario: "*"
    shows_in: Repro/csi_controller_calls
    check: volumes-follow-allocs
    kind: claim-left
    cause: ineligible-controllers-unused
    releases: "< 1.4.12 || >= 1.5, < 1.5.8 || >= 1.6, < 1.6.1"
    upstream: "#17996"
    reason: No call goes to a controller on an ineligible node.

  - scenario: "*"
    shows_in: Repro/csi_task_survives_restart
    check: [restart-harmless, restart-paced, volume-calls-safe]
    kind: [task-failed, cannot-start-again, unpublished-in-use]
    cause: plugin-not-awaited-at-restart
    releases: "< 1.3.14 || >= 1.4, < 1.4.9 || >= 1.5, < 1.5.4"
    upstream: "#16809"
    reason: An allocation with a CSI volume fails when its client restarts.

  - scenario: "*"
    shows_in: Repro/csi_claim_after_reboot
    check: restart-paced
    kind: cannot-start-again
    cause: claim-before-plugin-reported
    intermittent: true
    reason: >-
      After a restart or a reboot, an allocation with a CSI volume fails, since its client claims the volume before it has told the servers of its plugin.
      The docs of the restart block promise that the task is started again.

  - scenario: "*"
    shows_in: Generated/runtimes_full_node_and_stop
    check: volume-calls-safe
    kind: unpublished-in-use
    cause: claim-ends-when-told-to-stop
    releases: "< 1.8.18 || >= 1.9, < 1.10.6"
    upstream: "#26831"
    intermittent: true
    reason: A volume is unmounted under a task that is still shutting down.

  - scenario: "*"
    shows_in: Repro/csi_volume_leaves_lost_node
    check: volume-calls-safe
    kind: [attached-twice, two-writers]
    cause: claim-dropped-with-collected-node
    releases: ">= 1.8.12, < 1.9 || >= 1.9.8"
    intermittent: true
    reason: >-
      A claim whose node has been collected is released with no detach, so the volume goes to another node while it is still attached.
      The docs promise one node for a single-node volume.

  # Containers and bridge networks

  - scenario: "*"
    shows_in: Repro/container_started_by_killed_agent
    check: runtimes-cleaned-up
    kind: container-left
    cause: container-started-unsaved
    intermittent: true
    reason: A container is never removed if its agent was killed while it was being started. The docs of the driver's gc block promise its removal.

  - scenario: "*"
    shows_in: Repro/pause_container_after_reboot
    check: runtimes-cleaned-up
    kind: [container-runs, container-left]
    cause: pause-container-forgotten
    releases: "< 1.5.7"
    upstream: "#17455"
    reason: The pause container of an allocation that is to stop when its host comes back from a reboot is never removed.

  - scenario: "*"
    shows_in: Repro/bridged_container_after_reboot
    check: networks-match
    kind: no-address
    cause: pause-container-has-new-network
    intermittent: true
    reason: After a reboot, a bridged Docker task runs with no network. From 1.9.5 on that is so only with CNI plugins older than 1.3.

  - scenario: "*"
    shows_in: Repro/invalid_network_namespace
    check: runtimes-cleaned-up
    kind: namespace-left
    cause: namespace-file-trusted
    releases: "< 1.7.18 || >= 1.8, < 1.8.10 || >= 1.9, < 1.9.5"
    upstream: "#24658"
    reason: A network namespace's file that has outlasted its namespace fails the allocation, and is never removed.

  - scenario: "*"
    shows_in: Generated/runtimes_update_and_revert
    check: [runtimes-cleaned-up, volumes-follow-allocs]
    kind: [namespace-left, claim-left, still-mounted]
    cause: namespace-busy-at-unmount
    releases: "< 1.8.13 || >= 1.9, < 1.9.9 || >= 1.10, < 1.10.1"
    upstream: "#25717"
    intermittent: true
    reason: A network namespace that is busy for a moment is never removed, and the allocation then keeps its CSI volumes.

  - scenario: "*"
    shows_in: Repro/bridge_survives_kill
    check: [restart-harmless, restart-paced, volumes-follow-allocs]
    kind: [task-failed, cannot-start-again, still-mounted, claim-left]
    cause: network-status-not-saved
    releases: ">= 1.9.5"
    intermittent: true
    reason: >-
      A bridged allocation is failed when its agent comes back from a crash, and its CSI volumes stay mounted and claimed.
      The docs of upgrades promise that tasks outlive a restart of the client.

  - scenario: "*"
    shows_in: Repro/pause_container_after_reboot
    check: runtimes-cleaned-up
    kind: address-left
    cause: address-kept-across-reboot
    releases: "< 1.7.16 || >= 1.8, < 1.8.8 || >= 1.9, < 1.9.4"
    upstream: "#24650"
    intermittent: true
    reason: An allocation's address on the bridge stays taken after a reboot.

  # Commands

  - scenario: Repro/scaled_job_inherits_tag
    check: expect-1
    kind: no-match
    releases: ">= 1.9"
    reason: Scaling gives a job's tag to its new version too. The docs of job tag promise that a tag names one version.

  - scenario: Repro/variable_denied_by_second_policy
    check: expect-1
    kind: no-match
    reason: >-
      A token reads a variable that one of its policies denies, if another grants it at the same path.
      The docs of ACL policies promise that a deny takes precedence.
