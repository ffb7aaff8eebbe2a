#!/bin/sh
# Prepares the machine "dev", as root: Go, what building Nomad takes, and what local clusters need.
# Usage: dev.sh CHECKOUT
set -eu

checkout=${1:?usage: dev.sh CHECKOUT}
go_version=1.26.8

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends ca-certificates curl gcc git libc6-dev make >/dev/null

if ! grep -qsx "go$go_version" /usr/local/go/VERSION; then
  echo "Installing Go $go_version"
  url=https://dl.google.com/go/go$go_version.linux-$(dpkg --print-architecture).tar.gz
  # Beside its place, so that it arrives there whole or not at all.
  stage=$(mktemp -d -p /usr/local)
  trap 'rm -rf "$stage"' EXIT
  curl -fsSL -o "$stage/go.tar.gz" "$url"
  sum=$(curl -fsSL "$url.sha256")
  echo "$sum  $stage/go.tar.gz" | sha256sum --check --quiet
  tar -xzf "$stage/go.tar.gz" -C "$stage"
  rm -rf /usr/local/go
  mv "$stage/go" /usr/local/go
fi
# Here sudo finds them too.
ln -sf /usr/local/go/bin/go /usr/local/go/bin/gofmt /usr/local/bin/

# For what "go install" installs, and for iptables, which Debian keeps off a user's PATH.
cat >/etc/profile.d/nomad-e2e.sh <<'PROFILE'
PATH=$PATH:$HOME/go/bin:/usr/sbin
PROFILE

"$checkout/scripts/setup" clusters
