# Sourced by the scripts that build the hazards' program in other ways, each in a folder of its own.
# shellcheck shell=bash

target=${CARGO_TARGET_DIR:-$PWD/target}/$(basename "$0")
storms=(--locked -p pilotlight-hazards --bin storms --target-dir "$target")

# Built now, with the machine's own Rust and none of the flags below.
hazards=$(cargo test --locked --workspace --all-features --test hazards --no-run 2>&1 |
    sed -n 's/.*Executable.*(\(.*\))$/\1/p')

# check NAME COMMAND TEST...: runs those tests on the program that COMMAND starts, unless BUILD_ONLY is set.
check() {
    [ -z "${BUILD_ONLY:-}" ] || return 0
    echo "--- $1"
    STORMS=$2 "$hazards" --include-ignored "${@:3}"
}
