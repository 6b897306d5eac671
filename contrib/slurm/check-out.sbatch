#!/bin/bash
# Checks, tunes and times coll-gpu on a cluster, and says whether P2P and GPUDirect RDMA were used.
#   sbatch check-out.sbatch FOLDER [BUILD/tests/mpi_tests]
# The report is FOLDER/report.txt. "make check" builds the test suite; without it, only the benchmark's
# checks run. LARGEST sets the largest size to tune and time (256M).
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
set -eu
folder=${1:?name a folder for the report} suite=${2:-} largest=${LARGEST:-256M}
mkdir -p "$folder"
folder=$(realpath "$folder")

failed=0
summary=()
step() { # NAME COMMAND...: its output goes to a file of that name
  local verdict=passed
  "${@:2}" >"$folder/$1" 2>"$folder/$1.log" || verdict=FAILED failed=1
  summary+=("$1: $verdict")
  echo "${summary[-1]}"
}
# shellcheck disable=SC2317 # step calls these.
{
  ranks() { srun --mpi=pmix --cpu-bind=none --kill-on-bad-exit collgpu exec --bind cores,nics "$@"; }
  nodes() { srun --mpi=pmix --label --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 "$@"; }
}

step info nodes collgpu info
for form in blocking nonblocking persistent; do
  step "$form" ranks collgpu bench --collective all --form "$form" --sizes 4,5004,777780 --samples 1
done
if [[ -n $suite ]]; then
  step suite ranks "$suite" '--gtest_filter=-Alone.*:Huge.*:Long.*:Cuda.*Reset*'
else
  summary+=("suite: not run")
fi
step tune ranks collgpu tune --max "$largest" --output "$folder/tuning"
export OMPI_MCA_coll_gpu_verbose=1 OMPI_MCA_coll_gpu_report=2
step bench.csv ranks collgpu bench --max "$largest" --csv --progress

# A link counts only if a write was seen to cross it, and kernels then served a call.
log=$folder/bench.csv.log
count() { grep -cE "$1" "$log" || :; }
p2p_nodes=$(count 'P2P: [^;]*(PCIe|NVLink|NVSwitch)')
(($(count '^coll-gpu +[0-9]+  .* kernels') > 0)) || p2p_nodes=0
direct_ranks=$(awk '/^coll-gpu +[0-9]+  .*GPUDirect/ && !seen[$2]++ { ++n } END { print n + 0 }' "$log")
{
  printf '%s\n' "${summary[@]}"
  echo "P2P was used on $p2p_nodes of $SLURM_JOB_NUM_NODES nodes."
  echo "GPUDirect RDMA was used by $direct_ranks of $SLURM_NTASKS ranks."
  for part in info tuning bench.csv; do
    printf '\n== %s\n' "$part"
    cat "$folder/$part" || :
  done
  printf '\n== links, choices and notices\n'
  grep -vE '^coll-gpu +(rank|[0-9]+) |rows done' "$log" || :
} >"$folder/report.txt"
echo "The report is $folder/report.txt"
exit $failed
