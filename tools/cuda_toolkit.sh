#!/bin/sh
# Usage: cuda_toolkit.sh VERSION|11.3-runtime
# Prints the folder of that CUDA toolkit, which it first fetches into the cache if it is not there.
# For Linux on x86-64. 11.8 comes from Debian 12, and any later version, as in 12.8, from conda-forge.
set -eu
name=${1:?name a toolkit, as in 12.8}
cache=${OPWHEEL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/opwheel}/cuda
MICROMAMBA=${MICROMAMBA:-micromamba}

if ! echo "$name" | grep -Eqx '11\.8|11\.3-runtime|(1[2-9]|[2-9][0-9])\.[0-9]+'; then
  echo "There is no CUDA toolkit named $name. Name 11.8, or 12.0 or later, as in 12.8." >&2
  exit 2
fi
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)
folder=$cache/$name
scratch=$cache/.$name.scratch
toolkit=$scratch/toolkit

fail() {
  echo "CUDA $name $1." >&2
  exit 1
}

# Into $scratch/conda. The downloads go with the scratch folder, and not into micromamba's cache.
conda() {
  command -v "$MICROMAMBA" >/dev/null || fail "comes from conda-forge, and needs micromamba"
  CONDA_PKGS_DIRS=$scratch/downloads "$MICROMAMBA" create --yes --quiet --no-deps \
    --override-channels --channel conda-forge --prefix "$scratch/conda" "$@"
}

conda_toolkit() {
  conda "cuda-nvcc-tools=$name" "cuda-nvcc-dev_linux-64=$name" "cuda-nvvm-tools=$name" \
    "cuda-crt-tools=$name" "cuda-crt-dev_linux-64=$name" "cuda-cudart-dev_linux-64=$name" \
    "cuda-cudart-static_linux-64=$name" "cuda-cccl_linux-64=$name" "cuda-cuobjdump=$name"
  mv "$scratch/conda" "$toolkit"
  ln -s ../../nvvm "$toolkit/targets/x86_64-linux/nvvm"
}

conda_runtime() {
  conda cudatoolkit=11.3.1
  mkdir -p "$toolkit/lib64"
  cp -a "$scratch"/conda/lib/libcudart.so* "$toolkit/lib64"
}

# Into $scratch/debian. apt gets lists of its own, so that the system's need not have non-free.
debian() {
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    'Release: bookworm' 'Component: main' 'Identifier: Packages' | head -n 1)
  [ -n "$mirror" ] || fail "comes from Debian 12, which is not among apt's sources"
  mkdir -p "$scratch/lists/partial" "$scratch/parts"
  echo "deb $mirror bookworm main non-free" >"$scratch/sources.list"
  for command in update "download $*"; do
    (cd "$scratch" && apt-get -qq -o Dir::Etc::SourceList="$scratch/sources.list" \
      -o Dir::Etc::SourceParts="$scratch/parts" -o Dir::State::Lists="$scratch/lists" \
      -o Dir::Cache="$scratch" -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 $command)
  done
  mkdir "$scratch/debian"
  for package in "$scratch"/*.deb; do
    # The mathematics libraries take gigabytes.
    dpkg-deb --fsys-tarfile "$package" | tar -x -C "$scratch/debian" --exclude 'libcu[bfrs]*.a' \
      --exclude 'libnpp*' --exclude 'libnv*.a' --exclude 'libmetis*'
  done
}

# Debian spreads the toolkit over /usr; this gathers it as NVIDIA lays it out.
debian_toolkit() {
  debian nvidia-cuda-toolkit nvidia-cuda-dev libcu++-dev \
    g++-11 gcc-11 cpp-11 libgcc-11-dev libstdc++-11-dev
  usr=$scratch/debian/usr
  private=$usr/lib/nvidia-cuda-toolkit
  mkdir -p "$toolkit/bin" "$toolkit/nvvm/bin" "$toolkit/lib64" "$toolkit/gcc/include"
  for program in cudafe++ ptxas fatbinary nvlink cuobjdump; do
    mv "$usr/bin/$program" "$toolkit/bin"
  done
  mv "$private/bin/nvcc" "$private/bin/crt" "$toolkit/bin"
  mv "$private/bin/cicc" "$toolkit/nvvm/bin"
  cp -aL "$private/libdevice" "$toolkit/nvvm"
  mv "$usr/lib/x86_64-linux-gnu/libcudart_static.a" "$usr/lib/x86_64-linux-gnu/libcudadevrt.a" \
    "$toolkit/lib64"

  # nvcc 11.8 takes no later GCC.
  mkdir -p "$toolkit/gcc/bin" "$toolkit/gcc/lib"
  mv "$usr/bin/x86_64-linux-gnu-g++-11" "$toolkit/gcc/bin/g++"
  mv "$usr/lib/gcc" "$toolkit/gcc/lib"
  mv "$usr/include/c++" "$usr/include/x86_64-linux-gnu" "$toolkit/gcc/include"
  rm -f "$toolkit"/gcc/lib/gcc/*/11/lto1 "$toolkit"/gcc/lib/gcc/*/11/cc1
  ln -s ../gcc/bin/g++ "$toolkit/bin/g++"

  mv "$usr/include" "$toolkit"
  cat >"$toolkit/bin/nvcc.profile" <<'PROFILE'
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64"
PROFILE
}

exec 9>"$cache/.$name.lock"
flock 9
recipe=$(cksum <"$0")
if [ "$(cat "$folder/.recipe" 2>/dev/null)" != "$recipe" ]; then
  echo "Fetching CUDA $name into $folder" >&2
  rm -rf "$scratch"
  mkdir "$scratch"
  case $name in
    11.8) debian_toolkit ;;
    11.3-runtime) conda_runtime ;;
    *) conda_toolkit ;;
  esac >&2
  # The folder appears whole or not at all.
  echo "$recipe" >"$toolkit/.recipe"
  [ ! -e "$folder" ] || mv "$folder" "$scratch/outdated"
  mv "$toolkit" "$folder"
  rm -rf "$scratch"
fi
echo "$folder"
