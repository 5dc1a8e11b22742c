#!/bin/sh
# An FRR router behind sshd, with vtysh as the login shell: router.sh NAME PORT FOLDER.
# It must start as root of new user, mount and UTS namespaces. The folder has
# host_key and id_ed25519.pub.
set -eu
hostname "$1"
for folder in /run /var/tmp /etc/frr; do
	mount -t tmpfs none $folder
done
mkdir /run/frr
touch /etc/frr/vtysh.conf /etc/frr/zebra.conf
printf 'root:x:0:0::/run:/bin/false\nnetops:*:1000:1000::/run:/usr/bin/vtysh\n' >/run/passwd
printf 'frrvty:x:0:root\nnetops:x:1000:\n' >/run/group
mount --bind /run/passwd /etc/passwd
mount --bind /run/group /etc/group
mount -t devpts -o ptmxmode=0666 none /dev/pts

# The router has a network of its own, so that no change reaches the machine's.
unshare --net /usr/lib/frr/zebra --user root --group frrvty --vty_port 0 &
zebra=$! sshd=
trap 'kill $zebra $sshd; wait' EXIT
trap exit TERM
until [ -S /run/frr/zebra.vty ]; do
	kill -0 $zebra
	sleep 0.05
done

# As an ordinary user, sshd needs no second one.
unshare --map-user=1000 --map-group=1000 "$(command -v sshd)" -D -e -f /dev/null -h "$3/host_key" \
	-o "ListenAddress 127.0.0.1:$2" -o "AuthorizedKeysFile $3/id_ed25519.pub" -o "AuthenticationMethods publickey" \
	-o "PidFile none" -o "StrictModes no" -o "DisableForwarding yes" -o "PrintLastLog no" &
sshd=$!
wait $sshd
