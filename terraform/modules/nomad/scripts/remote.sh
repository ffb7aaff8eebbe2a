#!/bin/sh
# Runs steps of install.sh on a host, over SSH, with the files that they need.
#
# Usage: remote.sh 'STEP...'
#        remote.sh check    only see that the host lets us be root
#        remote.sh leave    do nothing, since a provisioner cannot be skipped
#
# It takes install.sh's variables, with SECRETS and NOMAD_BINARY as local paths, and:
#   SSH_HOST, SSH_PORT, SSH_USER
#   SSH_KEY         a private key's file; empty for the SSH agent
#   SSH_HOST_KEY    the host's public key; empty to look in KNOWN_HOSTS
#   BASTION_HOST, BASTION_PORT, BASTION_USER, BASTION_KEY, BASTION_HOST_KEY    the same, if there is a bastion
#   KNOWN_HOSTS     a file
#   SUDO            true or false
#   NEW_HOSTS       true to wait for the host to boot, and to add its key to KNOWN_HOSTS if that has none
#
# Terraform's own SSH client reads no known_hosts, refuses the right key if the host also has one
# of a type that it prefers, and leaves its scripts behind. Hence OpenSSH.
set -eu

fail() {
  echo "remote.sh: $*" >&2
  exit 1
}

# path_option NAME PATH writes a line of ssh_config.
path_option() { printf '  %s "%s"\n' "$1" "$(printf '%s' "$2" | sed 's/[\\"]/\\&/g; s/%/%%/g')"; }

# host_block ALIAS HOST PORT USER KEY HOST_KEY
host_block() {
  printf 'Host %s\n  HostName %s\n  Port %s\n  User %s\n' "$1" "$2" "$3" "$4"
  if [ -n "$5" ]; then
    [ -r "$5" ] || fail "cannot read the SSH key $5"
    path_option IdentityFile "$5"
    echo '  IdentitiesOnly yes'
  else
    # As the harness does, use the agent's keys alone.
    echo '  IdentityFile none'
  fi
  if [ -n "$6" ]; then
    printf '%s %s\n' "$1" "$6" >"$work/$1.pub"
    printf '  HostKeyAlias %s\n  StrictHostKeyChecking yes\n' "$1"
    path_option UserKnownHostsFile "$work/$1.pub"
  else
    path_option UserKnownHostsFile "$KNOWN_HOSTS"
  fi
}

client_settings() {
  host_block target "$SSH_HOST" "$SSH_PORT" "$SSH_USER" "${SSH_KEY:-}" "${SSH_HOST_KEY:-}"
  if [ -n "${BASTION_HOST:-}" ]; then
    echo '  ProxyCommand ssh -F ssh_config -W %h:%p bastion'
    host_block bastion "$BASTION_HOST" "${BASTION_PORT:?}" "$BASTION_USER" "${BASTION_KEY:-}" "${BASTION_HOST_KEY:-}"
  fi
  unknown_key=yes
  [ "$NEW_HOSTS" = false ] || unknown_key=accept-new
  cat <<END
Host *
  StrictHostKeyChecking $unknown_key
  GlobalKnownHostsFile /dev/null
  UpdateHostKeys no
  BatchMode yes
  LogLevel ERROR
  ConnectTimeout 10
  ServerAliveInterval 15
END
}

# as_root SCRIPT, which holds no single quote.
as_root() {
  become=
  [ "$SUDO" = false ] || become='sudo -n '
  ssh -F ssh_config target "${become}sh -c '$1'"
}

check() {
  deadline=$(($(date +%s) + 300))
  # shellcheck disable=SC2016 # for the host's shell
  until said=$(as_root '[ "$(id -u)" = 0 ] || { echo "the user is not root, and sudo is false"; exit 1; }' 2>&1 </dev/null); do
    case $said in
    *'you have requested strict checking'*'Host key verification failed'*)
      said="$(echo "$said" | grep 'strict checking')
Give the right host_key, or none and have the key in $KNOWN_HOSTS."
      ;;
    esac
    if [ "$NEW_HOSTS" = false ] || [ "$(date +%s)" -ge "$deadline" ]; then
      fail "cannot be root through $SSH_USER@$SSH_HOST, port $SSH_PORT: $said"
    fi
    sleep 2
  done
}

send_secrets() {
  for file; do
    [ -r "$SECRETS/$file" ] || fail "cannot read $SECRETS/$file"
    ln -sf "$SECRETS/$file" upload/
  done
}

# send_setting NAME VALUE
send_setting() { printf "export %s='%s'\n" "$1" "$(printf '%s' "$2" | sed "s/'/'\\\\''/g")" >>upload/settings; }

# A host gets no secret that its steps do not need.
# Nomad's own variables give it, so that it never enters Terraform's state.
send_license() {
  if [ -n "${NOMAD_LICENSE:-}" ]; then
    printf '%s\n' "$NOMAD_LICENSE" >upload/license.hclic
  elif [ -n "${NOMAD_LICENSE_PATH:-}" ]; then
    cp "$NOMAD_LICENSE_PATH" upload/license.hclic
  else
    return 0
  fi
  send_setting LICENSE license.hclic
}

pack() {
  mkdir upload
  ln -s "$scripts/install.sh" upload/
  send_setting STEPS "$steps"
  for step in $steps; do
    case $step in
    prepare)
      send_secrets ca.pem "$ROLE.pem" "$ROLE-key.pem"
      [ "$ROLE" = client ] || { send_secrets gossip.key && send_license; }
      if [ -n "${NOMAD_BINARY:-}" ]; then
        ln -s "$NOMAD_BINARY" upload/nomad
        send_setting NOMAD_BINARY nomad
      fi
      ;;
    await) send_secrets ca.pem cli.pem cli-key.pem token ;;
    esac
  done
  for name in NODE_NAME ROLE ADDRESS DATACENTER SERVERS CLIENTS TIMERS DOCKER NOMAD_VERSION RELEASES_URL; do
    send_setting "$name" "$(printenv "$name" || true)"
  done
}

[ $# = 1 ] || fail "usage: remote.sh 'STEP...'"
[ "$1" != leave ] || exit 0
command -v ssh >/dev/null || fail "ssh is not on PATH: install OpenSSH's client"
steps=$1
scripts=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d "${TMPDIR:-/tmp}/nomad-e2e-ssh.XXXXXX")
cd "$work"
work=$PWD
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM PIPE
client_settings >ssh_config

if [ "$steps" = check ]; then
  check
  exit
fi
pack
# Only root can read the folder, and it goes when the steps end.
# shellcheck disable=SC2016 # for the host's shell
COPYFILE_DISABLE=1 tar -chf - -C upload . | as_root 'set -e; umask 022; mkdir -p /opt/nomad-e2e; private=$(mktemp -d /opt/nomad-e2e/upload.XXXXXX); trap "rm -rf $private" EXIT; trap "exit 1" HUP PIPE TERM; mkdir $private/files; cd $private/files; tar -xmof -; . ./settings; SECRETS=$PWD sh install.sh $STEPS'
