#!/bin/sh
# Makes whichever of a cluster's secrets a local folder lacks.
#
# Usage: secrets.sh DIR            make them
#        secrets.sh --remove DIR   remove those that it made, and DIR if that empties it
#
#   ca.pem, ca-key.pem           the certificate authority
#   server.pem, server-key.pem   server.global.nomad
#   client.pem, client-key.pem   client.global.nomad
#   cli.pem, cli-key.pem         for callers of the API
#   gossip.key                   the servers' gossip key
#   token                        the ACL management token
#   known_hosts                  empty; for host keys that are trusted on first use
set -eu
umask 077

fail() {
  echo "secrets.sh: $*" >&2
  exit 1
}

# The names of the files that this script made, so that the user's own are never removed.
made=.made
all='ca-key.pem ca.pem server-key.pem server.pem client-key.pem client.pem cli-key.pem cli.pem gossip.key token known_hosts'

remove() {
  [ -f "$dir/$made" ] || return 0
  for file in $all; do
    if grep -qxF "$file" "$dir/$made"; then rm -f "$dir/$file"; fi
  done
  rm -rf "${dir:?}/$made" "$dir"/.work.*
  rmdir "$dir" 2>/dev/null || true
}

# keep moves finished files into place, so that an interrupted run leaves no half of one.
keep() {
  for file; do
    echo "$file" >>"../$made"
    mv "$file" ..
  done
}

quietly() { "$@" >output 2>&1 || fail "$1 $2 failed: $(cat output)"; }

# certify NAME COMMON_NAME SIGNER_OPTION...
certify() {
  name=$1 common_name=$2
  shift 2
  if [ ! -e "../$name-key.pem" ]; then
    quietly openssl ecparam -name prime256v1 -genkey -noout -out "$name-key.pem"
    keep "$name-key.pem"
  fi
  quietly openssl req -config openssl.cnf -new -key "../$name-key.pem" -subj "/CN=$common_name" -out request
  openssl rand -hex 8 | sed 's/^/01/' >serial
  # Valid since 2020, for hosts whose clocks are behind. Only "openssl ca" can say so everywhere.
  quietly openssl ca -config openssl.cnf -batch -notext -startdate 200101000000Z -days 825 \
    -keyfile ../ca-key.pem -extensions "${name}_extensions" -in request -out "$name.pem" "$@"
  keep "$name.pem"
}

write_openssl_config() {
  : >index
  cat >openssl.cnf <<'END'
[req]
distinguished_name = subject
[subject]
commonName = supplied
[ca]
default_ca = authority
[authority]
database = index
serial = serial
new_certs_dir = .
default_md = sha256
policy = subject
[ca_extensions]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign, cRLSign
subjectKeyIdentifier = hash
END
  for name in server client cli; do
    cat >>openssl.cnf <<END
[${name}_extensions]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth, clientAuth
subjectAltName = DNS:$name.global.nomad, DNS:localhost, IP:127.0.0.1
authorityKeyIdentifier = keyid
END
  done
}

make_missing() {
  command -v openssl >/dev/null || fail "openssl is not on PATH"
  mkdir -p "$dir"
  cd "$dir"
  : >>"$made"
  work=$(mktemp -d "$PWD/.work.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  write_openssl_config

  [ -e ../ca.pem ] || certify ca 'nomad-e2e CA' -selfsign
  for role in server client cli; do
    if [ ! -e "../$role.pem" ]; then
      [ -e ../ca-key.pem ] || fail "$dir has ca.pem, but neither $role.pem nor the ca-key.pem to make it with"
      certify "$role" "$role.global.nomad" -cert ../ca.pem
    fi
    [ -e "../$role-key.pem" ] || fail "$dir has $role.pem but not $role-key.pem: remove the one or add the other"
    openssl verify -CAfile ../ca.pem "../$role.pem" >output 2>&1 ||
      fail "$role.pem in $dir has expired, or is not from the ca.pem there: remove it to have a new one made"
  done
  if [ ! -e ../gossip.key ]; then
    openssl rand -base64 32 >gossip.key
    keep gossip.key
  fi
  if [ ! -e ../token ]; then
    openssl rand -hex 16 | sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/' >token
    keep token
  fi
  if [ ! -e ../known_hosts ]; then
    : >known_hosts
    keep known_hosts
  fi
}

action=make_missing
if [ "${1:-}" = --remove ]; then
  action=remove
  shift
fi
case $#:${1:-} in
1:/*) dir=$1 ;;
1:[!-]*) dir=$PWD/$1 ;;
*) fail "usage: secrets.sh [--remove] DIR" ;;
esac
$action
