#!/usr/bin/env bash
# Usage: run.sh BUILD_FOLDER COMMAND...
# Runs a command with the sanitized library, under the sanitizer that it was built for.
set -eu
OPWHEEL_LIBRARY=$(realpath "$1")/libopwheel_cpu_stable.so
library() { c++ -print-file-name="lib$1.so"; }
if grep -q OPWHEEL_FIND_RACES:BOOL=ON "$1/CMakeCache.txt"; then
  LD_PRELOAD="$(library tsan) $(library stdc++)"
else
  # In this order `new` is libstdc++'s, which throws where the sanitizer's would end the process.
  LD_PRELOAD="$(library stdc++) $(library asan)"
fi
shift
# The fuzzer asks for too much memory on purpose.
exec 2> >(grep --line-buffered -v 'AddressSanitizer failed to allocate' >&2)

# Python and torch are not ours to check, and a short trace for each allocation keeps them fast.
ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0:malloc_context_size=2:quarantine_size_mb=16
ASAN_OPTIONS=$ASAN_OPTIONS:allocator_may_return_null=1:max_allocation_size_mb=256
UBSAN_OPTIONS=print_stacktrace=1
TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1
# torch would log a backtrace for each allocation that fails.
export TORCH_CPP_LOG_LEVEL=FATAL
export OPWHEEL_LIBRARY LD_PRELOAD ASAN_OPTIONS UBSAN_OPTIONS TSAN_OPTIONS
exec "$@"
