# The keeper runs as root on a provisioned host for as long as a run does. It
# answers the harness's requests, and when they cease, for whatever reason, it
# undoes every fault. The harness sets the variables below, and calls serve.
: "${start:?} ${stop:?} ${config_dir:?} ${state:?} ${table:?} ${chain:?} ${http_port:?} ${lease:?}"

PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
trap : HUP PIPE
# Nomad merges the files in the order of their names.
settings=$config_dir/zz-nomad-e2e

# The agent must inherit neither the lock nor our connection.
control() {
  sh -c "$1" </dev/null >"$state/output" 2>&1 9>&- || { cat "$state/output" && false; }
}

agent_pid() {
  [[ $(ss -Hltnp "sport = :$http_port") =~ pid=([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}

# The file "disturbed" is there for as long as we owe the host a running agent.
signal_agent() { touch "$state/disturbed" && kill "-$1" "$2"; }

resume_agent() { kill -CONT "$1" && rm -f "$state/disturbed"; }

# After a kill, this keeps a service manager from bringing the agent back.
stop_agent() { touch "$state/disturbed" && control "$stop"; }

# Prints the agent's PID, once it listens.
start_agent() {
  local deadline=$((SECONDS + 90))
  agent_pid >/dev/null || control "$start" || return
  until agent_pid; do
    ((SECONDS < deadline)) || { echo "nothing listens on port $http_port after agent.start" && return 1; }
    sleep 0.1
  done
  rm -f "$state/disturbed"
}

configure_agent() {
  local hcl n=0
  rm -rf "$state/extra" && mkdir -m 777 "$state/extra" || return
  for hcl; do
    (umask 022 && printf '%s\n' "$hcl" >"$settings-$n.hcl") || return
    n=$((n + 1))
  done
  stop_agent && start_agent
}

# A zombie has no executable.
alive() { [[ -e /proc/$1/exe ]]; }

# A zombie has no environment either.
tasks() {
  grep -lsz '^NOMAD_ALLOC_ID=' /proc/[0-9]*/environ
  return 0
}

# Prints a line for each of: the parent's cmdline, and the process's cmdline, environ and mountinfo.
inspect() {
  local stat parent mounts=/dev/null
  stat=$(<"/proc/$1/stat") || return
  read -r _ parent _ <<<"${stat##*) }"
  [[ /proc/$1/root -ef / ]] || mounts=/proc/$1/mountinfo
  for file in "/proc/$parent/cmdline" "/proc/$1/cmdline" "/proc/$1/environ" "$mounts"; do
    base64 -w0 "$file" || return
    echo
  done
}

# Prints a line for each file: its mode, owner, group, time and content, or nothing if it is no regular file.
peek() {
  local limit=$1 file
  for file in "${@:2}"; do
    [[ -f $file && ! -L $file ]] && stat --printf '%a %u %g %.9Y ' "$file" && head -c "$limit" "$file" | base64 -w0
    echo
  done 2>/dev/null
}

# Prints the name of each entry of a folder, and where it links to.
entries() { find "$1" -mindepth 1 -maxdepth 1 -printf '%f/%l\0' 2>/dev/null | base64 -w0; }

# Kills the tasks, and the executors and log monitors, which are copies of the agent's program.
kill_tasks() {
  local file victims=()
  for file in $(tasks) /proc/[0-9]*/exe; do
    [[ $file == */environ || $file -ef $1 ]] && victims+=("${file//[^0-9]/}")
  done
  kill -KILL "${victims[@]}" 2>/dev/null
  return 0
}

heal() {
  local hook
  iptables -w -t "$table" -F "$chain" 2>/dev/null || return 0
  for hook in PREROUTING OUTPUT; do
    while iptables -w -t "$table" -D "$hook" -j "$chain" 2>/dev/null; do :; done
  done
  iptables -w -t "$table" -X "$chain"
}

restore() {
  local pid
  heal || return
  [[ -e $state/disturbed || -e $settings-0.hcl ]] || return 0
  pid=$(agent_pid) && kill -CONT "$pid"
  if [[ -e $settings-0.hcl ]]; then
    rm "$settings"-?.hcl && stop_agent || return
  fi
  start_agent
}

# Prints the first thing that keeps us from working here.
claim() {
  local tool
  [[ $EUID == 0 ]] || { echo "$(id -un) is not root: set ssh.sudo" && return 1; }
  for tool in iptables ss flock tar sha256sum; do
    command -v $tool >/dev/null || { echo "it lacks $tool" && return 1; }
  done
  mkdir -p "$state" && exec 9>"$state/lock" || return
  flock -w 8 9 || { echo "another run is using it" && return 1; }
  claimed=1
  restore
}

# A request ends with a NUL, and an answer with a NUL, its status and a newline.
serve() {
  local request claimed=
  while IFS= read -r -d '' -t "$lease" request; do
    eval "$request" </dev/null 2>&1
    printf '\0%d\n' $?
  done
  [[ -z $claimed ]] || restore >/dev/null 2>&1
}
