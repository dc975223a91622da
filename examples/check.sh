#!/usr/bin/env bash
# Everything about the example named by the argument that can be checked with no GPU.
set -euo pipefail
cd "$(dirname "$0")/${1:?name an example: own-fold or tutorial}"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/../../target}

cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
cargo test --locked
cargo run --locked --quiet
