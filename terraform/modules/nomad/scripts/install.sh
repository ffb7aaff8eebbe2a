#!/bin/sh
# Installs a Nomad agent in /opt/nomad-e2e, or removes it. It runs on the host, as root.
#
# Usage: [VARIABLE=VALUE...] install.sh [STEP...]     by default: prepare start
#
#   prepare   stop the agent, and install packages, the binary and the configuration; the data stays
#   start     start the agent, and wait until it listens
#   await     wait for a leader, bootstrap the ACLs, wait for the keyring, then for CLIENTS to be ready
#   reset     end the agent and its tasks, and forget their data
#   remove    reset, and remove all but the packages
#
# Every step can be repeated. Start the servers, await, start the clients, and await again with CLIENTS:
# a client that registers before the keyring has a key stalls for 20 s.
#
# For prepare:
#   NODE_NAME       such as s1 or c1
#   ROLE            server or client
#   ADDRESS         this host's IPv4 address, as the other hosts reach it
#   SERVERS         the servers' addresses, separated by spaces
#   SECRETS         a folder with ca.pem, ROLE.pem, ROLE-key.pem and, for a server, gossip.key (see secrets.sh)
#   LICENSE         for a server of Nomad Enterprise, the licence's file
#   NOMAD_VERSION   a release to download, or
#   NOMAD_BINARY    the path of a binary on this host
#   DATACENTER      default dc1
#   TIMERS          stock (default) or fast
#   DOCKER          true or false (default); only clients get it, with the CNI plugins
#   RELEASES_URL    default https://releases.hashicorp.com
# For await, on any prepared host:
#   SERVERS         as above
#   SECRETS         a folder with ca.pem, cli.pem, cli-key.pem and token
#   CLIENTS         the names of the clients to wait for, separated by spaces; default none
# For start and await:
#   WAIT_SECONDS    the limit on each wait; default 120
#
# Afterwards "/opt/nomad-e2e/bin/agent start|stop|log" controls the agent, with systemd or without,
# and the agent loads every file in /opt/nomad-e2e/config. SECRETS is the caller's to remove.
set -eu
umask 022
export LC_ALL=C CHECKPOINT_DISABLE=1 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

root=/opt/nomad-e2e
nomad=$root/bin/nomad
unit=/etc/systemd/system/nomad-e2e.service
# While this file exists, the cgroups named nomad are ours.
started=$root/started

fail() {
  echo "install.sh: $*" >&2
  exit 1
}
has() { command -v "$1" >/dev/null 2>&1; }
has_systemd() { [ -d /run/systemd/system ]; }

# expect NAME VALUE REGEXP DESCRIPTION
expect() {
  printf '%s' "$2" | grep -Eqxz "$3" || fail "$1 must be $4, not '$2'"
}

# wait_for WHAT COMMAND... tries until the command succeeds, and otherwise shows what it said last.
wait_for() {
  what=$1
  shift
  deadline=$(($(date +%s) + WAIT_SECONDS))
  until said=$("$@" 2>&1); do
    [ -d "$root" ] || fail "$root was removed during the wait for $what"
    [ "$(date +%s)" -lt "$deadline" ] || fail "waited $WAIT_SECONDS s for $what: $said"
    sleep 0.2
  done
}

# --- prepare

ipv4='([0-9]{1,3}\.){3}[0-9]{1,3}'
word='[A-Za-z0-9][A-Za-z0-9_-]*'

# check_cluster FILE...
check_cluster() {
  expect SERVERS "${SERVERS:-}" "$ipv4( $ipv4)*" 'IPv4 addresses separated by spaces'
  for file; do
    [ -f "${SECRETS:-}/$file" ] || fail "SECRETS must be a folder with $file, not '${SECRETS:-}'"
  done
}

check_settings() {
  : "${DATACENTER:=dc1}" "${TIMERS:=stock}" "${DOCKER:=false}" "${RELEASES_URL:=https://releases.hashicorp.com}"
  expect NODE_NAME "${NODE_NAME:-}" "$word" 'letters, digits, - and _'
  expect DATACENTER "$DATACENTER" "$word" 'letters, digits, - and _'
  expect ROLE "${ROLE:-}" 'server|client' 'server or client'
  expect ADDRESS "${ADDRESS:-}" "$ipv4" 'an IPv4 address'
  expect TIMERS "$TIMERS" 'stock|fast' 'stock or fast'
  expect DOCKER "$DOCKER" 'true|false' 'true or false'
  check_cluster ca.pem "$ROLE.pem" "$ROLE-key.pem"
  if [ "$ROLE" = server ]; then
    check_cluster gossip.key
    DOCKER=false
  fi
  case ${NOMAD_VERSION:+version}${NOMAD_BINARY:+binary} in
  version) expect NOMAD_VERSION "$NOMAD_VERSION" '[0-9]+\.[0-9]+\.[0-9]+([-+][A-Za-z0-9.+-]+)?' 'a version such as 1.11.3' ;;
  binary) [ -f "$NOMAD_BINARY" ] || fail "NOMAD_BINARY must be a file, not '$NOMAD_BINARY'" ;;
  *) fail "set exactly one of NOMAD_VERSION and NOMAD_BINARY" ;;
  esac
}

# The exec driver's chroot has no libraries, and ldd succeeds only on a program that needs some.
has_static_busybox() { [ -x /bin/busybox ] && ! ldd /bin/busybox >/dev/null 2>&1; }

# Prints the folder of the CNI plugins, if the host has them.
cni_path() {
  for dir in /opt/cni/bin /usr/lib/cni /usr/libexec/cni; do
    if [ -x "$dir/bridge" ]; then
      echo "$dir"
      return
    fi
  done
}

install_packages() {
  if has apt-get; then
    iproute=iproute2 busybox=busybox-static docker=docker.io
  else
    iproute=iproute busybox=busybox docker=docker
  fi
  set --
  has iptables || set -- "$@" iptables
  has ss || set -- "$@" "$iproute"
  has tar || set -- "$@" tar
  has_static_busybox || set -- "$@" "$busybox"
  if [ -n "${NOMAD_VERSION:-}" ]; then
    has curl || set -- "$@" curl ca-certificates
    has unzip || set -- "$@" unzip
  fi
  if [ "$DOCKER" = true ] && ! has dockerd; then set -- "$@" "$docker"; fi
  if [ "$DOCKER" = true ] && [ -z "$(cni_path)" ]; then set -- "$@" containernetworking-plugins; fi
  [ $# -gt 0 ] || return 0

  echo "Installing $*"
  # On a new machine, cloud-init may still be setting the package sources.
  if has cloud-init && has_systemd; then cloud-init status --wait >/dev/null || true; fi
  if has apt-get; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y -o DPkg::Lock::Timeout=300 "$@" >/dev/null
  elif has dnf; then
    dnf install -q -y "$@"
    if [ ! -e /bin/busybox ] && has busybox; then ln -s "$(command -v busybox)" /bin/busybox; fi
  else
    fail "this host has neither apt-get nor dnf: install $*"
  fi
  has_static_busybox || fail "this host needs a statically linked /bin/busybox"
}

check_host() {
  interface=$(ip -o -4 address show to "$ADDRESS/32" | awk '{ print $2; exit }')
  [ -n "$interface" ] || fail "no interface of this host has the address $ADDRESS"
  taken=$(listeners '( sport = :4646 or sport = :4647 or sport = :4648 )')
  [ -z "$taken" ] || fail "another program has Nomad's ports: $taken"
  [ -e "$started" ] || [ -z "$(cgroup_members)" ] || fail "tasks of another Nomad are running on this host"
  if [ "$DOCKER" = true ]; then
    if has_systemd; then systemctl start docker; fi
    said=$(docker info 2>&1) || fail "Docker does not run: $(echo "$said" | tail -n 2)"
  fi
}

listeners() { ss -Hltnp "$1"; }

download() {
  case $(uname -m) in
  x86_64) architecture=amd64 ;;
  aarch64) architecture=arm64 ;;
  *) fail "Nomad has no release for $(uname -m): give a binary" ;;
  esac
  zip=nomad_${NOMAD_VERSION}_linux_$architecture.zip sums=nomad_${NOMAD_VERSION}_SHA256SUMS
  for file in "$sums" "$zip"; do
    url=${RELEASES_URL%/}/nomad/$NOMAD_VERSION/$file
    curl --fail --silent --show-error --location --globoff --connect-timeout 20 --speed-time 60 --retry 2 \
      --output "$new/$file" --url "$url" || fail "cannot download $url"
  done
  grep -qxF "$(cd "$new" && sha256sum "$zip")" "$new/$sums" || fail "$zip does not match its checksum in $sums"
  unzip -q "$new/$zip" nomad -d "$new"
}

install_binary() {
  new=$root/bin/new
  rm -rf "$new"
  mkdir -p "$new"
  if [ -n "${NOMAD_VERSION:-}" ]; then download; else cp -- "$NOMAD_BINARY" "$new/nomad"; fi
  # The exec driver runs the binary again as the task's user.
  chmod 755 "$new/nomad"
  said=$("$new/nomad" version 2>&1 </dev/null) || true
  case $said in
  'Nomad v'*) echo "$said" | head -n 1 ;;
  *) fail "the binary is not a Nomad that runs on Linux $(uname -m): $(echo "$said" | head -n 2)" ;;
  esac
  mv -f "$new/nomad" "$nomad"
  rm -rf "$new"
}

server_config() {
  cat <<END
server {
  enabled          = true
  bootstrap_expect = $(echo "$SERVERS" | wc -w)
  encrypt          = "$(tr -cd 'A-Za-z0-9+/=' <"$SECRETS/gossip.key")"

  # So that the recorder can catch up after a server's restart.
  event_buffer_size = 10000
END
  [ -z "${LICENSE:-}" ] || echo "  license_path = \"$root/tls/license.hclic\""
  [ "$TIMERS" = stock ] || cat <<END

  raft_multiplier   = 1
  min_heartbeat_ttl = "500ms"
  heartbeat_grace   = "2s"
END
  [ "$SERVERS" = "$ADDRESS" ] || cat <<END

  server_join {
    retry_join     = [$(other_servers)]
    retry_interval = "500ms"
  }
END
  echo '}'
}

other_servers() {
  for server in $SERVERS; do
    [ "$server" = "$ADDRESS" ] || printf '"%s", ' "$server"
  done
}

client_config() {
  drivers=raw_exec,exec
  cni=$root/none
  [ "$DOCKER" = false ] || drivers=$drivers,docker cni=$(cni_path)
  cat <<END
client {
  enabled    = true
  servers    = [$(other_servers)]
  node_class = "e2e"

  network_interface = "$interface"
  network_speed     = 1000
  cpu_total_compute = 2000
  memory_total_mb   = 2000

  cni_path = "$cni"

  # A full disk must not have finished allocations collected.
  gc_disk_usage_threshold  = 99
  gc_inode_usage_threshold = 99

  options = {
    # The env_ fingerprinters would probe cloud metadata addresses.
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "$drivers"
  }

  # The default chroot is huge. Up to 1.9, exec tasks fail without /etc/passwd.
  chroot_env {
    "/bin/busybox" = "/bin/busybox"
    "/etc/passwd"  = "/etc/passwd"
  }

  host_volume "aaa" {
    path = "$root/volumes/aaa"
  }

  host_volume "bbb" {
    path = "$root/volumes/bbb"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
END
}

configure() {
  install -d -m 700 "$root/config" "$root/tls" "$root/log"
  install -d -m 1777 "$root/tmp"
  install -m 600 "$SECRETS/ca.pem" "$root/tls/ca.pem"
  install -m 600 "$SECRETS/$ROLE.pem" "$root/tls/agent.pem"
  install -m 600 "$SECRETS/$ROLE-key.pem" "$root/tls/agent-key.pem"
  [ -z "${LICENSE:-}" ] || install -m 600 "$LICENSE" "$root/tls/license.hclic"
  install -m 600 /dev/null "$root/config/agent.hcl"
  cat >>"$root/config/agent.hcl" <<END
name                 = "$NODE_NAME"
datacenter           = "$DATACENTER"
data_dir             = "$root/data"
log_level            = "DEBUG"
disable_update_check = true

advertise {
  http = "$ADDRESS"
  rpc  = "$ADDRESS"
  serf = "$ADDRESS"
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

acl {
  enabled = true
}

tls {
  http      = true
  rpc       = true
  ca_file   = "$root/tls/ca.pem"
  cert_file = "$root/tls/agent.pem"
  key_file  = "$root/tls/agent-key.pem"

  verify_server_hostname = true
  verify_https_client    = true
}

END
  "${ROLE}_config" >>"$root/config/agent.hcl"
  if [ "$ROLE" = server ]; then
    # Older releases leave the gossip key and the Raft log open to all.
    install -d -m 700 "$root/data"
    return
  fi
  for volume in aaa bbb; do
    install -d -m 777 "$root/volumes/$volume"
    # Tasks write here, so the old file may have become a link.
    rm -rf "$root/volumes/$volume/name"
    echo "$volume" >"$root/volumes/$volume/name"
  done
}

# The harness kills agents on purpose: nothing may restart one, or end its tasks with it.
install_unit() {
  cat >"$unit" <<END
[Unit]
Description=Nomad agent for nomad-e2e
Wants=network-online.target
After=network-online.target docker.service
StartLimitIntervalSec=0

[Service]
ExecStart=$nomad agent -config $root/config
Environment=CHECKPOINT_DISABLE=1 TMPDIR=$root/tmp
KillMode=process
KillSignal=SIGINT
TimeoutStopSec=30
Restart=no
OOMPolicy=continue
LimitNOFILE=65536
TasksMax=infinity
LogRateLimitIntervalSec=0

[Install]
WantedBy=multi-user.target
END
  systemctl daemon-reload
  systemctl enable --quiet nomad-e2e
  cat >"$root/bin/agent" <<'END'
#!/bin/sh
# Controls the Nomad agent. Its tasks run on when it stops.
case ${1:-} in
start | stop) exec systemctl "$1" nomad-e2e ;;
running) exec systemctl is-active --quiet nomad-e2e ;;
log) exec journalctl --unit nomad-e2e --follow --lines 0 --output cat ;;
tail) exec journalctl --unit nomad-e2e --no-pager --lines 15 --output cat ;;
esac
echo "usage: $0 start|stop|running|log|tail" >&2
exit 2
END
}

install_pid_control() {
  : >>"$root/log/agent.log"
  cat >"$root/bin/agent" <<'END'
#!/bin/sh
# Controls the Nomad agent. Its tasks run on when it stops.
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
root=/opt/nomad-e2e
log=$root/log/agent.log

# The PID file is a copy of /proc/PID/stat, whose start time tells the agent from a later process with its PID.
# A zombie holds its ports until it is down to one thread.
running() {
  pid=$(cut -d ' ' -f 1 "$root/agent.pid" 2>/dev/null) &&
    awk 'NR == 1 { born = $22 } NR == 2 { alive = $22 == born && ($3 != "Z" || $20 > 1) } END { exit !alive }' \
      "$root/agent.pid" "/proc/$pid/stat" 2>/dev/null
}

case ${1:-} in
start)
  exec 9<"$root/bin"
  flock 9
  if running; then exit; fi
  cd /
  # Not with "&", after which SIGINT would be ignored. cat returns once the PID file is written.
  setsid --fork env -i PATH="$PATH" CHECKPOINT_DISABLE=1 TMPDIR="$root/tmp" sh -c \
    'cat /proc/$$/stat >"$1/agent.pid" && exec "$1/bin/nomad" agent -config "$1/config" >>"$2" 2>&1' \
    sh "$root" "$log" </dev/null 2>&1 9<&- | cat
  ;;
stop)
  running || exit 0
  # A paused agent acts on a signal only once it is resumed.
  kill -INT "$pid" 2>/dev/null && kill -CONT "$pid" 2>/dev/null || true
  deadline=$(($(date +%s) + 30))
  while running; do
    [ "$(date +%s)" -lt "$deadline" ] || kill -KILL "$pid" 2>/dev/null || true
    sleep 0.05
  done
  ;;
running) running ;;
log) exec tail -n 0 -F "$log" ;;
tail) exec tail -n 15 "$log" ;;
*)
  echo "usage: $0 start|stop|running|log|tail" >&2
  exit 2
  ;;
esac
END
}

stop_agent() {
  if [ -x "$root/bin/agent" ]; then "$root/bin/agent" stop; fi
}

step_prepare() {
  check_settings
  install_packages </dev/null
  install_binary
  stop_agent
  check_host
  configure
  if has_systemd; then install_unit; else install_pid_control; fi
  chmod 755 "$root/bin/agent"
}

# --- start and await

listens_or_ended() { [ -n "$(listeners 'sport = :4646')" ] || ! "$root/bin/agent" running; }

step_start() {
  [ -x "$root/bin/agent" ] || fail "nothing is installed in $root: prepare comes first"
  : >"$started"
  "$root/bin/agent" start
  wait_for 'the agent to listen' listens_or_ended
  "$root/bin/agent" running || fail "the agent ended at once. Its last words:
$("$root/bin/agent" tail)"
}

# The token goes by the environment, which other users cannot read.
cli() {
  NOMAD_ADDR=https://${SERVERS%% *}:4646 NOMAD_TLS_SERVER_NAME=server.global.nomad NO_PROXY='*' NOMAD_TOKEN=$token \
    NOMAD_CACERT=$SECRETS/ca.pem NOMAD_CLIENT_CERT=$SECRETS/cli.pem NOMAD_CLIENT_KEY=$SECRETS/cli-key.pem \
    timeout 20 "$nomad" "$@"
}

# Only a leader can answer either. Both print the token.
token_works() {
  cli acl token self >/dev/null 2>&1 || printf '%s' "$token" | (token= && cli acl bootstrap - >/dev/null)
}

keyring_has_key() {
  case $("$nomad" version) in
  'Nomad v1.'[0-3].*) ;;
  *) cli operator root keyring list | grep -w active ;;
  esac
}

clients_ready() {
  nodes=$(cli node status -t '{{range .}}{{.Name}} {{.Status}}{{"\n"}}{{end}}') || return
  for client in $CLIENTS; do
    if ! echo "$nodes" | grep -qxF "$client ready"; then
      echo "$nodes" | grep "^$client " || echo "$client has not registered: can it reach port 4647 of the servers?"
      return 1
    fi
  done
}

step_await() {
  check_cluster ca.pem cli.pem cli-key.pem token
  [ -z "${CLIENTS:-}" ] || expect CLIENTS "$CLIENTS" "$word( $word)*" 'names separated by spaces'
  token=$(tr -cd '0-9a-fA-F-' <"$SECRETS/token")
  wait_for 'a leader that takes the token (the servers need ports 4647 and 4648 of each other)' token_works
  wait_for 'the keyring to have a key' keyring_has_key
  [ -z "${CLIENTS:-}" ] || wait_for 'the clients to be ready' clients_ready
}

# --- reset and remove

# cgroups lists Nomad's cgroups, children first.
cgroups() { find /sys/fs/cgroup/nomad.slice /sys/fs/cgroup/*/nomad -depth -type d 2>/dev/null || true; }

# A process of another PID namespace shows as 0.
cgroup_members() { cgroups | while read -r group; do grep -svx 0 "$group/cgroup.procs" || true; done; }

# Executors and log monitors run our binary. A task may have left either its cgroup or its environment.
# The rest are the harness's: what follows the log, and what would heal a partition.
our_processes() {
  {
    find /proc/[0-9]*/exe -lname "$nomad*" || true
    grep -lz "^NOMAD_ALLOC_DIR=$root/" /proc/[0-9]*/environ || true
    find /proc/[0-9]*/cwd /proc/[0-9]*/fd -lname "$root/log/*" -o -lname /run/nomad-e2e -o -lname '/run/nomad-e2e/*' || true
  } 2>/dev/null | cut -d / -f 3
  [ ! -e "$started" ] || cgroup_members
}

# with_descendants adds, to the PIDs on its input, all that they started.
with_descendants() {
  roots=$(tr '\n' ' ')
  grep -s '^PPid:' /proc/[0-9]*/status | awk -F '[/\t]' -v roots="$roots" '
    BEGIN { for (n = split(roots, list, " "); n; n--) ours[list[n]] }
    { parent[$3] = $5 }
    END { for (pid in parent) for (p = pid; p > 1; p = (p in parent) ? parent[p] : 0) if (p in ours) { print pid; break } }'
}

kill_processes() {
  pids=$(our_processes | with_descendants)
  [ -n "$pids" ] || return 0
  # shellcheck disable=SC2086 # a list of numbers
  kill -KILL $pids 2>/dev/null || true
  # On cgroup v1 a frozen task does not die even of that.
  [ ! -e "$started" ] || cgroups | while read -r group; do
    [ ! -e "$group/freezer.state" ] || echo THAWED >"$group/freezer.state"
  done
  echo "$pids" | tr '\n' ' '
  return 1
}

remove_containers_and_networks() {
  for folder in "$root"/data/alloc/*-*; do
    allocation=${folder##*/}
    [ -d "$folder" ] || continue
    if [ -S /run/docker.sock ] && has docker; then
      docker ps --all --quiet --filter "label=com.hashicorp.nomad.alloc_id=$allocation" | xargs -r docker rm --force >/dev/null
    fi
    [ ! -e "/run/netns/$allocation" ] || ip netns delete "$allocation"
  done
}

mounts() { awk -v inside="$root/" 'index($2, inside) == 1 { print $2 }' /proc/self/mounts | sort -r; }

unmount_all() {
  # The kernel writes a space in a path as \040.
  mounts | sed 's/\\/\\0/g' | while read -r path; do umount --lazy "$(printf '%b' "$path")"; done
  [ -z "$(mounts)" ]
}

remove_cgroups() { cgroups | tr '\n' '\0' | xargs -0 -r rmdir; }

remove_chain() {
  has iptables && iptables -w -t raw -S NOMAD-E2E >/dev/null 2>&1 || return 0
  for hook in PREROUTING OUTPUT; do
    while iptables -w -t raw -D "$hook" -j NOMAD-E2E 2>/dev/null; do :; done
  done
  iptables -w -t raw -F NOMAD-E2E
  iptables -w -t raw -X NOMAD-E2E
}

step_reset() {
  mkdir -p "$root"
  wait_for 'these processes to end' kill_processes
  stop_agent
  remove_containers_and_networks
  # Before any file goes, since a mount may lead to files that are not ours.
  wait_for 'the mounts to go' unmount_all
  [ ! -e "$started" ] || wait_for 'the cgroups to go' remove_cgroups
  remove_chain
  for name in data volumes config tls log tmp agent.pid started; do rm -rf "${root:?}/$name"; done
  rm -rf /run/nomad-e2e
}

step_remove() {
  step_reset
  if [ -e "$unit" ]; then
    systemctl disable --quiet nomad-e2e
    systemctl reset-failed nomad-e2e 2>/dev/null || true
    rm "$unit"
    systemctl daemon-reload
  fi
  rm -rf "$root"
}

main() {
  [ "$(uname)" = Linux ] || fail "hosts must run Linux, not $(uname)"
  [ "$(id -u)" = 0 ] || fail "this must run as root"
  expect WAIT_SECONDS "${WAIT_SECONDS:=120}" '[1-9][0-9]*' 'a number'
  [ $# -gt 0 ] || set -- prepare start
  for step; do expect 'a step' "$step" 'prepare|start|await|reset|remove' 'prepare, start, await, reset or remove'; done
  for step; do
    if [ "$step" = await ]; then
      step_await
    else
      # An interrupted install runs on after its connection has gone, and a removal must wait for it.
      # The subshell keeps the lock from the daemons that a step starts.
      (
        flock 9
        ("step_$step" 9<&-)
      ) 9</opt
    fi
  done
}

main "$@"
