# shellcheck shell=bash
# Shared by the scripts: where things are, and how missing tools are installed.
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")
build=${BUILD_DIR:-$root/build}
python_tools=$root/.deps/python
as_root=()
((EUID == 0)) || as_root=(sudo)

# Installs those of the Debian or Ubuntu packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on, in the hope that it has these: $*" >&2
    return
  fi
  local missing=() package
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs Python packages into .deps, away from the system's.
need_python_packages() {
  if [[ ! -x $python_tools/bin/pip ]]; then
    need_packages python3-venv
    python3 -m venv "$python_tools"
  fi
  "$python_tools/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# Without a CUDA toolkit, puts the compiler from NVIDIA's Python packages on the path.
need_cuda() {
  PATH=$PATH:/usr/local/cuda/bin
  if ! command -v nvcc >/dev/null; then
    echo "Taking the CUDA compiler from $python_tools"
    need_python_packages 'cuda-toolkit[nvcc,cudart,crt,nvvm,cccl,nvtx]==13.0.*'
    PATH=$PATH:$(echo "$python_tools"/lib/python*/site-packages/nvidia/cu13/bin)
  fi
}

# Builds, and installs into $build/prefix. Arguments go to configure.
build_and_install() {
  need_packages g++ make autoconf automake pkg-config openmpi-bin libopenmpi-dev libucx-dev \
    libhwloc-dev libhwloc-plugins libgtest-dev
  need_cuda
  [[ -x $root/configure ]] || autoreconf --install "$root"
  mkdir -p "$build"
  (cd "$build" && "$root/configure" --quiet --prefix="$build/prefix" "$@")
  make --silent -C "$build" -j"$(nproc)" install
}
