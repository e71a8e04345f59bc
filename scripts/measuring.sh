# shellcheck shell=bash
# Runs one of the tests of limits at its full size, on an optimised broker. Sourced by scripts/soak
# and scripts/growth.

ROOT=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
readonly ROOT
# shellcheck source=scripts/prerequisites.sh
source "$ROOT/scripts/prerequisites.sh"

# Takes the test's name, and the broker to use or nothing. Exits with 1 if the test fails.
measure() {
    local test=$1 program=$2
    need_commands cc=build-essential make=make setpriv=util-linux
    if [[ -z $program ]]; then
        cargo build --manifest-path "$ROOT/Cargo.toml" --release --locked --bin spliceway
        program=${CARGO_TARGET_DIR:-$ROOT/target}/release/spliceway
    fi
    [[ -f $program && -x $program ]] || die "$program is not a program"
    LIMITS_PROGRAM=$(realpath "$program") cargo test --manifest-path "$ROOT/Cargo.toml" --workspace \
        --locked --quiet --test faults -- --exact --nocapture "limits::$test" || exit 1
}
