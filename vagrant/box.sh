#!/bin/sh
# Makes a new Debian into a Vagrant box. scripts/build-box runs it inside that.
# Usage: box.sh PUBLIC_KEY
set -eu

useradd --create-home --shell /bin/bash --password '*' vagrant
install -d -m 700 -o vagrant -g vagrant /home/vagrant/.ssh
echo "$1" | install -m 600 -o vagrant -g vagrant /dev/stdin /home/vagrant/.ssh/authorized_keys
echo 'vagrant ALL=(ALL) NOPASSWD: ALL' | install -m 440 /dev/stdin /etc/sudoers.d/vagrant

# Each machine makes its own identity when it first boots.
rm /etc/ssh/ssh_host_*
: >/etc/machine-id
mkdir -p /etc/systemd/system/ssh.service.d
cat >/etc/systemd/system/ssh.service.d/host-keys.conf <<'UNIT'
[Service]
ExecStartPre=
ExecStartPre=/usr/bin/ssh-keygen -A
UNIT

echo debian >/etc/hostname
printf '127.0.0.1 localhost\n127.0.1.1 debian\n' >/etc/hosts
# It is a copy of the builder's. DHCP writes the machine's own.
: >/etc/resolv.conf
printf 'auto lo eth0\niface lo inet loopback\niface eth0 inet dhcp\n' >/etc/network/interfaces
echo 'LABEL=root / ext4 defaults 0 1' >/etc/fstab

mkdir -p /boot/grub
cat >/boot/grub/grub.cfg <<'GRUB'
linux /vmlinuz root=LABEL=root ro net.ifnames=0 console=tty0 console=ttyS0 quiet
initrd /initrd.img
boot
GRUB
grub-mkimage --format=i386-pc --prefix='(hd0,msdos1)/boot/grub' --output=/boot/grub/core.img biosdisk part_msdos ext2 normal linux boot

rm "$0"
