#!/usr/bin/env bash
# Everything about this example that can be checked with no GPU and no CUDA toolkit.
set -euo pipefail
cd "$(dirname "$0")"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/../../target}

cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
cargo test --locked

driver=$CARGO_TARGET_DIR/stand-in
mkdir -p "$driver"
cc -shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1 ../../host/tests/driver/stand_in.c -o "$driver/libcuda.so.1"
ln -sf libcuda.so.1 "$driver/libcuda.so"
export LIBRARY_PATH=$driver LD_LIBRARY_PATH=$driver STAND_IN_FAILURE=cuInit=46
shadowing=(cargo test --locked --test shadowing)
"${shadowing[@]}" -- --ignored
"${shadowing[@]}" --no-default-features --features linked -- --ignored
