#!/usr/bin/env bash
# Runs a bundle made by `cargo xtask gpu-bundle`. It needs only the NVIDIA driver, tar with xz, and
# compute-sanitizer (on PATH, or named by COMPUTE_SANITIZER) for the `sanitize` step.
set -euo pipefail
cd "$(dirname "$0")"
[[ warpfold -nt binaries.tar.xz ]] || tar --touch --no-same-owner -xJf binaries.tar.xz
export CARGO_BIN_EXE_warpfold=$PWD/warpfold

tests() {
    for binary in tests/*; do
        "$binary" --ignored "$@"
    done
}

bench() {
    for binary in benches/*; do
        "$binary" --bench "$@"
    done
}

sanitize() {
    local checked=0
    for binary in tests/*; do
        [[ $("$binary" --ignored --list --format=terse sanitizer) ]] || continue
        checked=1
        for tool in ${*:-memcheck racecheck synccheck initcheck}; do
            "${COMPUTE_SANITIZER:-compute-sanitizer}" --tool "$tool" --error-exitcode 1 \
                "$binary" --ignored --test-threads=1 sanitizer
        done
    done
    ((checked)) || { echo "no GPU test has 'sanitizer' in its name" >&2; exit 1; }
}

case "${1:-all}" in
    all) ./warpfold devices; tests; bench; ./warpfold-lab lessons; sanitize ;;
    tests | bench | sanitize) "$@" ;;
    *) echo "usage: run [all | tests [FILTER] | bench [FILTER] | sanitize [TOOL...]]" >&2; exit 2 ;;
esac
