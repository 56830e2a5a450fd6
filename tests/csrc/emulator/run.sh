#!/bin/sh
# Usage: run.sh BUILD_FOLDER COMMAND...
# Runs a command with the emulated library, under the checks that it was built for.
set -eu
OPWHEEL_LIBRARY=$(realpath "$1")/libopwheel_emulated.so
export OPWHEEL_LIBRARY
finds_races=$(grep -c OPWHEEL_FIND_RACES:BOOL=ON "$1/CMakeCache.txt" || true)
shift
[ "$finds_races" = 0 ] || exec "$@"

# The sanitizer must come first, and then finds the functions that it wraps only in what is loaded.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)"
# Python and torch are not ours to check, and a short trace for each allocation keeps them fast.
ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:detect_odr_violation=0
ASAN_OPTIONS=$ASAN_OPTIONS:allocator_may_return_null=1:malloc_context_size=2:quarantine_size_mb=16
export LD_PRELOAD ASAN_OPTIONS
exec "$@"
