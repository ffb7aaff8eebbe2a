# shellcheck shell=bash
# Each host is a network namespace on one bridge, with its files in $ROOT/HOST.
ROOT=/tmp/nomad-report
declare -A PIDS
mkdir -p $ROOT && mount -t tmpfs none $ROOT && mount -t tmpfs none /run
ip link set lo up
ip link add switch up type bridge && ip address add "$GATEWAY/24" dev switch
for host in "${!ADDRESSES[@]}"; do
  ip netns add "$host"
  ip link add "$host" up master switch type veth peer name eth0 netns "$host"
  ip -n "$host" address add "${ADDRESSES[$host]}/24" dev eth0
  ip -n "$host" link set eth0 up && ip -n "$host" link set lo up
  mkdir -p $ROOT/"$host"/{data,extra,volumes/{aaa,bbb}} && cp -r "hosts/$host" $ROOT/"$host"/config
  for volume in aaa bbb; do echo $volume >$ROOT/"$host"/volumes/$volume/name; done
  mount -t tmpfs -o size=50g,mode=700 none $ROOT/"$host"/data
done

on() { # HOST COMMAND...
  env -u NOMAD_ADDR AGENT_PID="${PIDS[$1]}" DATA_DIR=$ROOT/"$1"/data CONFIG_DIR=$ROOT/"$1"/config EXTRA_DIR=$ROOT/"$1"/extra \
    nsenter --net=/run/netns/"$1" "${@:2}"
}
start() { # HOST [PROGRAM]
  nsenter --net=/run/netns/"$1" "${2:-nomad}" agent -config $ROOT/"$1"/config >>$ROOT/"$1"/agent.log 2>&1 &
  PIDS[$1]=$!
}
unmount_tasks() { findmnt -rno TARGET | grep "^$ROOT/$1/data/" | sort -r | xargs -r umount; }
choose_server() {
  while :; do
    for host in "${SERVERS[@]}"; do
      export NOMAD_ADDR=http://${ADDRESSES[$host]}:4646
      timeout 2 nomad operator raft list-peers 2>&1 | grep -q 'leader  \|Permission denied' && return
    done
    sleep 1
  done
}
node() { # NAME FIELD, of the newest node with that name
  nomad node status -t "{{range .}}{{println .CreateIndex .Name .$2}}{{end}}" | sort -n | awk -v name="$1" '$2 == name {last = $3} END {print last}'
}
allocs() { # JOB, with the jobs that it launches
  nomad alloc status -namespace '*' -t '{{range .}}{{println .CreateIndex .Name .ID .NodeID .NodeName .DesiredStatus .ClientStatus}}{{end}}' |
    awk -v job="$1" 'index($2, job ".") == 1 || index($2, job "/") == 1' | sort -n
}
oldest() { allocs "$1" | grep -E ' run (pending|running)$' | head -1; }
