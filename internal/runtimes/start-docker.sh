#!/bin/sh
# Starts the Docker engine of a local host, and returns at once.
set -e
dir=/run/nomad/docker

# The host's own subtree is mounted over each hierarchy of cgroup v1. The engine finds its way there only from the root of
# that subtree, with a cgroup namespace that begins at it.
if [ ! -e /sys/fs/cgroup/cgroup.controllers ] && [ "$1" != --in-namespace ]; then
  for procs in /sys/fs/cgroup/*/cgroup.procs; do echo $$ >"$procs"; done
  exec unshare --cgroup "$0" --in-namespace
fi

exec </dev/null >>$dir/engine.log 2>&1

# An engine that sees AppArmor loads its profile into the machine's kernel, where it would outlast the run. Without the
# program that does so, as on a minimal Debian or in a container, it starts no container at all.
[ ! -d /sys/kernel/security/apparmor ] || /bin/busybox mount -t tmpfs -o ro tmpfs /sys/kernel/security

mkdir -p /run/docker /run/containerd
socket=/run/containerd/containerd.sock
if ! /bin/busybox pidof containerd >/dev/null; then
  rm -f $socket
  setsid containerd --config $dir/containerd.toml &
  # dockerd would try again only after a second.
  until [ -S $socket ]; do
    kill -0 $!
    sleep 0.02
  done
fi
/bin/busybox pidof dockerd >/dev/null || setsid dockerd --config-file $dir/daemon.json &
