#!/bin/bash
# Slurm on nodes n1 and n2 of cluster.sh, with four stand-in GPUs each. Needs slurmctld, slurmd, slurm-client and munge.
#   slurm.sh up | down
# Then: SLURM_CONF=$RIG/slurm/slurm.conf cluster.sh on n1 sbatch -W job.sh
set -eu
cluster=$(dirname "$(readlink -f "$0")")/cluster.sh
dir=${RIG:?run cluster.sh up 2 first}/slurm
export SLURM_CONF=$dir/slurm.conf

case $1 in
up)
  mkdir -p "$dir"/{state,n1,n2,dev,tmp-n1,tmp-n2}
  for i in 0 1 2 3; do mknod "$dir/dev/gpu$i" c 1 3; done
  mungekey -c -k "$dir/munge.key"
  munged -f --key-file "$dir/munge.key" --socket "$dir/munge.sock" --pid-file "$dir/munged.pid" \
    --log-file "$dir/munged.log" --seed-file "$dir/munge.seed" 2>"$dir/munged.err"
  cat >"$SLURM_CONF" <<CONF
ClusterName=rig
SlurmctldHost=n1
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$dir/munge.sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/%n
TmpFS=$dir/tmp-%n
SlurmctldPidFile=$dir/ctld.pid
SlurmdPidFile=$dir/%n.pid
SlurmctldLogFile=$dir/ctld.log
SlurmdLogFile=$dir/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
GresTypes=gpu
NodeName=n[1-2] Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=4000 Gres=gpu:4
PartitionName=all Nodes=ALL Default=YES State=UP
CONF
  echo CgroupPlugin=cgroup/v1 >"$dir/cgroup.conf" # the nodes mount no cgroups, and detection would end slurmd
  echo "Name=gpu File=$dir/dev/gpu[0-3]" >"$dir/gres.conf"
  "$cluster" on n1 slurmctld
  for node in n1 n2; do "$cluster" on "$node" slurmd -N "$node"; done
  for _ in $(seq 50); do
    [[ $("$cluster" on n1 sinfo -h -o %D%t) == 2idle ]] && exit
    sleep .2
  done
  echo "slurm.sh: the nodes did not come up; see $dir/*.log" >&2
  exit 1
  ;;
down) for name in n1 n2 ctld munged; do kill "$(cat "$dir/$name.pid")" || true; done ;;
esac
