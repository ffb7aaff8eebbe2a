format: 1
defects:
  - scenario: Drain/disconnected_node_migrate_flag
    check: unknown-not-marked
    releases: ">= 1.3"
    reason: The drainer marks unknown allocations for migration; upstream chose to ignore the mark in the reconciler.
