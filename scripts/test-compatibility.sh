#!/usr/bin/env bash
# Checks that what was written against the first release works with the last commit.
#
#     scripts/test-compatibility.sh [semver] [python] [cli] [stores]
#
# The tests that are left out are in compatibility-exceptions.txt, each with its reason. Run `make develop` first.
set -euo pipefail

release=0035184
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/old" "$work/new"
git -C "$root" archive $release | tar -x --touch -C "$work/old"
git -C "$root" archive HEAD | tar -x --touch -C "$work/new"
export CARGO_TARGET_DIR=$root/target/packaging
cd "$work"

# Prints, for each excepted test of a suite, a flag and the test's name.
excepted() {
    awk -v suite="$1" -v flag="$2" '$1 == suite { print flag; print $2 }' "$root/scripts/compatibility-exceptions.txt"
}

check_semver() {
    local checker=$root/.tools/bin/cargo-semver-checks
    [[ -x $checker ]] || cargo install --locked --debug --root "$root/.tools" --version 0.51.0 cargo-semver-checks
    # Under "minor" it refuses whatever needs a major version, whichever numbers the two have.
    "$checker" semver-checks --manifest-path new/Cargo.toml --package blocktensor --baseline-root old \
        --release-type minor --all-features
}

run_python_tests() {
    # Only the tests come from the release. The package is the one that the environment has.
    rm -r old/python/blocktensor
    # The examples in its manual must raise the same types of error, but the words may change.
    sed -i.bak 's/doctest.ELLIPSIS/& | doctest.IGNORE_EXCEPTION_DETAIL/' old/python/tests/test_docs.py
    mapfile -t skipped < <(excepted python --deselect)
    (cd old/python && "$root/.venv/bin/pytest" -q "${skipped[@]}")
}

run_cli_tests() {
    rm -r new/tests/cli
    cp -r old/tests/cli new/tests
    cp new/docs/reference/cli.md new/docs
    mapfile -t skipped < <(excepted cli --skip)
    (cd new && cargo test --quiet --locked --features cli --test cli -- --exact "${skipped[@]}")
}

# The release must read and write a store that uses nothing new, a replica included, and refuse any other by name.
exchange_stores() {
    cargo install --quiet --debug --locked --root old-tools --path old --features cli
    local old=old-tools/bin/blocktensor new=("$root/.venv/bin/python" -m blocktensor)
    "${new[@]}" create plain --shape 4,4 --dtype i32
    "${new[@]}" set plain 1,2 7
    "${new[@]}" sync plain replica
    for store in plain replica; do
        [[ $($old get $store 1,2) == 7 ]]
        $old set $store 0,0 5
        $old compact $store
        $old verify $store
        [[ $("${new[@]}" get $store 0,0) == 5 ]]
        "${new[@]}" verify $store
    done
    "${new[@]}" create filled --shape 4,4 --dtype i32 --fill-value 9
    [[ $($old get filled 0,0 2>&1 || true) == *"format version 2"* ]]
}

for step in ${*:-semver python cli stores}; do
    case $step in
    semver) check_semver ;;
    python) run_python_tests ;;
    cli) run_cli_tests ;;
    stores) exchange_stores ;;
    *) echo "there is no step $step" >&2 && exit 2 ;;
    esac
    echo "$step: passed"
done
