#!/bin/bash
# Two ranks for each GPU, with an MPS daemon of the job's own on each node. See srun.sbatch on binding.
#   sbatch mps.sbatch PROGRAM [ARGUMENTS...]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=2
set -eu

export CUDA_MPS_PIPE_DIRECTORY=${TMPDIR:-/tmp}/mps-$UID-$SLURM_JOB_ID
export CUDA_MPS_LOG_DIRECTORY=$CUDA_MPS_PIPE_DIRECTORY
on_each_node() {
  srun --overlap --mpi=none --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 bash -ec "$1"
}

# Slurm ends a step's daemons with the step, so this one stays in the foreground of its own.
# shellcheck disable=SC2016 # Each node's shell expands these.
{
  on_each_node 'mkdir -pm 700 "$CUDA_MPS_PIPE_DIRECTORY"
    nvidia-cuda-mps-control -f || :
    rm -rf "$CUDA_MPS_PIPE_DIRECTORY"' &
  trap 'on_each_node "echo quit | nvidia-cuda-mps-control" && wait' EXIT
  on_each_node 'for _ in {1..100}; do
      echo get_server_list | nvidia-cuda-mps-control &>/dev/null && exit
      sleep .2
    done
    echo "MPS did not start on $(hostname)" >&2; exit 1'
}

srun --overlap --mpi=pmix --cpu-bind=none --kill-on-bad-exit collgpu exec --bind gpu,cores,nics "$@"
