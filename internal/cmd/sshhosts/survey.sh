#!/bin/sh
# Lists what an installation could leave on a host, a line for each thing.
set -eu

# First, while this shell has no child.
for process in /proc/[0-9]*; do
  [ "$process" != "/proc/$$" ] || continue
  if read -r name 2>/dev/null <"$process/comm"; then echo "process ${process#/proc/} $name"; fi
done
busybox awk '{ print "mount", $5, "(" $1 ")" }' /proc/self/mountinfo
find /opt /tmp /home/* -mindepth 1 -maxdepth 1 -printf 'file %p\n'
find /run -maxdepth 1 -name 'nomad-e2e*' -printf 'file %p\n'
find /sys/fs/cgroup -maxdepth 2 -type d \( -name nomad -o -name nomad.slice \) -printf 'cgroup %p\n'
iptables -w -t raw -S | sed 's/^/firewall /'
