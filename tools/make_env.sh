#!/bin/sh
# Usage: make_env.sh NAME FOLDER
# Makes one of the Makefile's environments, unless FOLDER already holds it as these files describe.
set -eu
name=$1
folder=$2
tools=$(dirname "$0")

# A requirements file, and those that it includes.
expand() {
  cat "$tools/$1"
  for included in $(sed -n 's/^-r //p' "$tools/$1"); do expand "$included"; done
}

# Only its own lines below, so that a change to one environment leaves the others alone.
lines=$(sed -n "/^  $name)/,/;;/p" "$0")
recipe=$({
  echo "$lines"
  for file in $(echo "$lines" | grep -o 'requirements-[a-z]*\.txt'); do expand "$file"; done
} | cksum)
if [ "$(cat "$folder/.recipe" 2>/dev/null)" = "$recipe" ]; then
  # A venv breaks when the Python that made it goes.
  if [ ! -f "$folder/pyvenv.cfg" ] || "$folder/bin/python" -c ''; then exit 0; fi
fi

venv() {
  "$folder/bin/python" -m pip --version >/dev/null 2>&1 && return
  "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 10) and
    "This needs Python 3.10 or later. Name one with: make PYTHON=python3.12 ...")'
  "$PYTHON" -m venv --clear "$folder"
}

conda() {
  if ! command -v "$MICROMAMBA" >/dev/null; then
    echo "The $name environment comes from conda-forge, and needs micromamba." >&2
    exit 1
  fi
  rm -rf "$folder"
  "$MICROMAMBA" create --yes --quiet --override-channels --channel conda-forge --prefix "$folder" "$@"
}

# Few of the modules are ever imported, so none is compiled beforehand.
install() {
  "$folder/bin/python" -m pip install --no-compile "$@"
}

# Into the cache from which the wheels' tests take the same torch.
install_with_uv() {
  install uv
  "$folder/bin/uv" pip install --cache-dir "$folder/../../uv" --python "$folder/bin/python" "$@"
}

case $name in
  dev)
    venv
    install -r "$tools/requirements-dev.txt"
    ;;
  newest)
    venv
    install_with_uv torch==2.16.0 -r "$tools/requirements-test.txt" \
      -r "$tools/requirements-onnx.txt"
    # Kept apart, since most tests need the upstream names to be free.
    install --upgrade --no-deps --target "$folder/upstream" 'torchvision==0.29.*' pillow
    ;;
  oldest)
    conda python=3.9 pip
    install torch==1.12.1 'numpy<2' -r "$tools/requirements-test.txt"
    ;;
  upstream)
    conda python=3.11 pip 'pytorch=2.7.1=cpu*' torchvision pytorch_scatter pytorch_sparse \
      pytorch_cluster pytorch_spline_conv pyg-lib
    install 'torch_geometric==2.8.*' scipy -r "$tools/requirements-test.txt" \
      -r "$tools/requirements-onnx.txt"
    ;;
  wheels)
    conda python=3.11 pip actionlint shellcheck
    install -r "$tools/requirements-wheels.txt"
    ;;
  cross)
    venv
    install -r "$tools/requirements-cross.txt"
    ;;
  old-python)
    # For the torches that have no wheel for a later one.
    conda python=3.10
    ;;
  dotnet)
    conda dotnet-sdk=8
    ;;
  *)
    echo "There is no environment named $name." >&2
    exit 2
    ;;
esac
echo "$recipe" >"$folder/.recipe"
