#!/bin/bash
# One rank for each GPU, started by srun.
#   sbatch srun.sbatch PROGRAM [ARGUMENTS...]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
set -eu

# --gpus-per-task or --gpu-bind would hide the other GPUs from a rank, and so rule out P2P.
# If the program picks GPU "local rank modulo count" itself, bind only cores,nics.
srun --mpi=pmix --cpu-bind=none --kill-on-bad-exit collgpu exec --bind gpu,cores,nics "$@"
