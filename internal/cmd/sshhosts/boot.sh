#!/bin/sh
# Turns a new namespace host into a machine of its own that LOGIN can reach by SSH.
# It runs on the host, in the host's folder, which holds authorized_keys.
set -eu
here=$PWD

# The machine's files are there to read. What the host writes goes to its own folder.
for top in etc usr var; do
  mkdir -p "layers/$top/upper" "layers/$top/work"
  mount -n -t overlay overlay -o "lowerdir=/$top,upperdir=$here/layers/$top/upper,workdir=$here/layers/$top/work" "/$top"
done
for top in opt tmp home root; do
  mkdir -p "private/$top"
  mount -n --bind "private/$top" "/$top"
done
chmod 1777 /tmp
chmod 700 /root
mount -n -t tmpfs -o mode=1777 tmpfs /dev/shm
# For this namespace alone, all the rest becomes read-only.
busybox awk '$3 !~ /^(cgroup2?|proc|devpts|autofs)$/ && $4 ~ /^rw/ { print $2 }' /proc/self/mounts | sort -u |
  grep -Ev '^/(etc|usr|var|opt|tmp|home|root|run|dev|proc|sys)(/|$)' | sed 's/\\/\\0/g' | while read -r path; do
  mount -n -o remount,bind,ro "$(printf '%b' "$path")"
done

# With no route out, a name must fail at once, and sudo looks the host's own up.
printf '127.0.0.1 localhost %s\n' "$(uname -n)" >/etc/hosts
rm -f /etc/resolv.conf

# sshd takes the default password, "!", for a locked account. /etc/skel can hold gigabytes, and /home is in memory.
mkdir no-skeleton
useradd --create-home --skel "$here/no-skeleton" --no-log-init --shell /bin/sh --password '*' "$LOGIN"
printf 'Defaults secure_path="%s"\nroot, %s ALL=(ALL) NOPASSWD: ALL\n' "$PATH" "$LOGIN" >/etc/sudoers

# Like most machines, it has keys of more than one type.
for type in ed25519 ecdsa; do ssh-keygen -q -t "$type" -N '' -f "host_$type"; done
cat >sshd_config <<END
HostKey $here/host_ed25519
HostKey $here/host_ecdsa
AuthorizedKeysFile $here/authorized_keys
AuthenticationMethods publickey
AllowUsers $LOGIN
StrictModes no
PidFile none
Subsystem sftp internal-sftp
END
mkdir /run/sshd
"$(command -v sshd)" -f "$here/sshd_config" -E "$here/sshd.log" || {
  cat sshd.log
  exit 1
}
# sshd goes into the background before it listens.
timeout 30 sh -c 'until ss -Hltn "sport = :22" | grep -q .; do sleep 0.01; done' || {
  cat sshd.log
  exit 1
}
