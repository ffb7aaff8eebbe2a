# The task of every job here. It reports on standard output when it starts and
# stops, by the host's uptime, and what it sees. Nomad would interpolate a
# dollar sign with braces, so there is none.
#
# It is steered by its environment:
#   LISTEN=1       serve the task's folder on the port labelled "http"
#   STUBBORN=1     ignore INT and TERM, so that only kill_timeout ends it
#   FAIL=1         exit 1 at once
#   ONLY_ON=NAME   exit 1 at once on any other node (NODE is the node's name)
#   ONCE=1         exit 0 at once
# and by signals: USR1 has it exit 1, and USR2 exit 0.

report() {
  read -r now _ </proc/uptime
  echo "$now $*"
}

finish() {
  if [ -n "$child" ]; then
    kill -9 "$child" 2>/dev/null
    wait "$child" 2>/dev/null
  fi
  report stop "$1"
  exit "$1"
}

trap 'finish 0' INT TERM USR2
trap 'finish 1' USR1
[ -z "$STUBBORN" ] || trap '' INT TERM

report start "$$"
[ -z "$REVISION" ] || report revision "$REVISION"
for volume in /mnt/*; do
  # Only a task with a root of its own: the host's /mnt is not ours to write in.
  [ "$NOMAD_TASK_DIR" = /local ] || break
  [ -d "$volume" ] || continue
  access=read-only
  { echo "$NOMAD_ALLOC_ID" >>"$volume/visitors"; } 2>/dev/null && access=writable
  report mount "$volume" "$(/bin/busybox cat "$volume/name")" "$access"
  [ ! -f "$volume/visitors" ] || while read -r visitor; do report visitor "$visitor"; done <"$volume/visitors"
done
diary="$NOMAD_ALLOC_DIR/data/diary"
[ ! -f "$diary" ] || while read -r writer; do report inherited "$writer"; done <"$diary"
echo "$NOMAD_ALLOC_ID" >>"$diary"

[ -z "$FAIL" ] || finish 1
[ -z "$ONLY_ON" ] || [ "$ONLY_ON" = "$NODE" ] || finish 1
[ -z "$ONCE" ] || finish 0

if [ -n "$LISTEN" ]; then
  echo "$NOMAD_ALLOC_ID" >"$NOMAD_TASK_DIR/index.html"
  echo "$NOMAD_ALLOC_ID" >"$NOMAD_TASK_DIR/$NOMAD_JOB_NAME"
  # shellcheck disable=SC2154 # Nomad sets it
  /bin/busybox httpd -f -p "$NOMAD_PORT_http" -h "$NOMAD_TASK_DIR" &
else
  /bin/busybox sleep 2147483647 &
fi
child=$!
report ready
# The child ends by itself only if the port is taken.
wait "$child"
finish 1
