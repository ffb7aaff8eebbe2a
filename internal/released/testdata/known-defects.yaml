format: 1
defects:
  - scenario: Drain/system_after_drain
    reason: We run no system jobs on nodes that we drain.
    expires: 2999-03-31
  - scenario: VolumeMount/add_and_revert
    check: unsupported
    reason: Our runners have no root.
  - scenario: VolumeMount/single_writer_crash
    check: [scheduler-answers, no-panic, evaluations-finish]
    releases: ">= 1.3, < 1.4 || >= 1.7"
    upstream: "#28301"
    intermittent: true
    reason: Accepted by us.
    says: a part of another message
    signs: [regrouped, drained]
  - scenario: "*"
    check: drain-waits
    reason: >-
      Our drains
      are all forced.
