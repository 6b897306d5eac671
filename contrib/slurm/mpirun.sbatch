#!/bin/bash
# One rank for each GPU, started by mpirun. See srun.sbatch on binding.
#   sbatch mpirun.sbatch PROGRAM [ARGUMENTS...]
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
set -eu

mpirun --bind-to none "$(command -v collgpu)" exec --bind gpu,cores,nics "$@"
