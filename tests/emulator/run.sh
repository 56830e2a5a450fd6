#!/bin/sh
# Usage: run.sh BUILD_FOLDER COMMAND...
# Runs a command with the emulated library, under AddressSanitizer.
set -eu
OPWHEEL_LIBRARY=$(realpath "$1")/libopwheel_emulated.so
shift
# The sanitizer must come first, and then finds the functions that it wraps only in what is loaded.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)"
# Python and torch are not ours to check, and a short trace for each allocation keeps them fast.
ASAN_OPTIONS=detect_leaks=0:alloc_dealloc_mismatch=0:detect_odr_violation=0
ASAN_OPTIONS=$ASAN_OPTIONS:allocator_may_return_null=1:malloc_context_size=2:quarantine_size_mb=16
export OPWHEEL_LIBRARY LD_PRELOAD ASAN_OPTIONS
exec "$@"
