#!/bin/sh
# Serve ssh, and adb for each user. The addresses are those of QEMU's private network.
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
for home in /root /home/user; do
    mkdir -p $home/.ssh
    cp /work/key.pub $home/.ssh/authorized_keys
done
chown -R user:user /home/user
rm /work/key.pub
mkdir /etc/dropbear

cd / || exit
ADBD_PORT=5555 adbd >/dev/console 2>&1 &
su user -c 'ADBD_PORT=5556 exec adbd' >/dev/null 2>&1 &
dropbear -R -s 2>/dev/console
echo serving >/dev/console
wait
