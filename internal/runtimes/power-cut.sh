#!/bin/sh
# Removes from a local host what a reboot would: the runtimes' mounts, their state under /run, their links and their rules.
# The raw table stays, since a partition is a fault of the network and not of the host.
set -e
# The machine's own mounts under /run are still listed, though the host's /run, which was mounted last, hides them.
awk '$5 == "/run" { split("", own); list = "" } $5 == "/run" || $2 in own { own[$1]; list = list $5 "\n" } END { printf "%s", list }' /proc/self/mountinfo |
  grep -E '^/run/(netns|docker|containerd|nomad/docker)(/|$)' | sort -r | xargs -r -n 1 umount -l
rm -rf /run/netns /run/docker /run/containerd /run/cni
for link in $(ip -o link show | awk -F '[ :@]+' '$2 != "lo" && $2 != "eth0" && /link\/ether/ { print $2 }'); do
  # One end of a pair goes by itself with the namespace that held the other.
  ip link delete "$link" 2>/dev/null || true
done
for table in nat filter; do
  iptables --wait --table $table --flush
  iptables --wait --table $table --delete-chain
done
