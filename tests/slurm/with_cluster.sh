#!/usr/bin/env bash
# Run a command beside a one-node SLURM cluster that lasts as long as the command does.
# SLURM's daemons listen on every interface, so they get a network of their own with only loopback in it.
set -euo pipefail
PATH="$PATH:/usr/sbin"

if [ -z "${SPCL_TEST_CLUSTER:-}" ]; then
    for program in munged slurmctld slurmd sbatch ip unshare; do
        command -v "$program" >/dev/null || { echo "$program is missing: apt-get install slurm-wlm munge iproute2" >&2; exit 1; }
    done
    [ "$(id -u)" = 0 ] || { echo "The test cluster must be started by root." >&2; exit 1; }
    # With process ids of its own too, nothing outlives the command.
    SPCL_TEST_CLUSTER=1 exec unshare --net --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi

hostname localhost
ip link set lo up
# getaddrinfo gives no IPv4 answer to SLURM while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
cluster=$(mktemp -d)
trap 'rm -rf "$cluster"' EXIT
chmod 755 "$cluster"
mkdir "$cluster/state" "$cluster/spool"
head -c 128 /dev/urandom >"$cluster/munge.key"
chmod 600 "$cluster/munge.key"

# Snakemake clears SLURM_CONF for its jobs, so the file goes in the usual place, on a mount only we can see.
mount -t tmpfs tmpfs /etc/slurm
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$cluster/munge.socket
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
SlurmctldLogFile=$cluster/slurmctld.log
SlurmdLogFile=$cluster/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=test Nodes=localhost Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=localhost State=UP PriorityTier=2
CONF

munged --force --key-file="$cluster/munge.key" --socket="$cluster/munge.socket" --pid-file="$cluster/munged.pid" \
    --log-file="$cluster/munged.log" --seed-file="$cluster/munged.seed"
slurmctld
slurmd
for _ in $(seq 60); do
    if [ "$(sinfo --noheader --format=%t)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
echo "The test cluster did not start." >&2
tail "$cluster"/*.log >&2
exit 1
