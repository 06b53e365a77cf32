#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a guest. It runs /guest/script, and writes what came of it to the disk.
/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/usr/bin:/bin HOME=/root
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
mount -t tracefs tracefs /sys/kernel/tracing
mount -t cgroup2 cgroup2 /sys/fs/cgroup
# Until a controller is enabled, events on a new cgroup fail with ENOENT.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
# Emulated interrupts are slow, and the kernel would answer by lowering the sample rate.
echo 0 >/proc/sys/kernel/perf_cpu_time_max_percent
ip link set lo up
for module in /guest/modules/*; do
    insmod "$module"
done

cd /work || exit
sh /guest/script </dev/null >/guest/stdout 2>/guest/stderr
echo $? >/guest/status
tar -c -C / guest/stdout guest/stderr guest/status out | dd of=/dev/vda bs=1M conv=fsync
poweroff -f
