#!/bin/sh
# Prints the folder of a toolchain whose output is manylinux_2_28, which it first fetches into the
# cache if it is not there. Its compiler is bin/x86_64-conda-linux-gnu-g++. It stands in for the
# manylinux image where there is no container engine.
set -eu
folder=${OPWHEEL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/opwheel}/toolchains/manylinux_2_28
MICROMAMBA=${MICROMAMBA:-micromamba}

conda() {
  prefix=$1
  shift
  "$MICROMAMBA" create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$@"
}

fetch() {
  if ! command -v "$MICROMAMBA" >/dev/null; then
    echo "The manylinux toolchain comes from conda-forge, and needs micromamba." >&2
    exit 1
  fi
  echo "Fetching the manylinux toolchain into $folder"
  rm -rf "$folder"
  # GCC 11 is the newest that nvcc 11.8 takes.
  conda "$folder" gxx_impl_linux-64=11 sysroot_linux-64=2.28
  conda "$folder/old" --no-deps libstdcxx-ng=7.3
  private=$(dirname "$("$folder/bin/x86_64-conda-linux-gnu-g++" -print-libgcc-file-name)")

  # As in the image: shared where the oldest system has the symbol, and else static. Were it all
  # static, the process would have two C++ runtimes, and would abort under torch 1.12.
  archive=$("$folder/bin/x86_64-conda-linux-gnu-g++" -print-file-name=libstdc++.a)
  rm -f "$private/libstdc++.so"
  echo "INPUT(\"$folder/old/lib/libstdc++.so.6\" \"$archive\")" >"$private/libstdc++.so"

  # Else each library gets this folder as its RPATH, which auditwheel leaves in.
  sed -i "s|-rpath $folder/lib||" "$private/specs"
}

mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
recipe=$(cksum <"$0")
if [ "$(cat "$folder/.recipe" 2>/dev/null)" != "$recipe" ]; then
  fetch >&2
  echo "$recipe" >"$folder/.recipe"
fi
echo "$folder"
