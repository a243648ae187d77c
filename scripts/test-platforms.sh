#!/usr/bin/env bash
# Checks the code for 64-bit ARM from an x86-64 Linux machine.
#
#     scripts/test-platforms.sh [macos] [linux] [qemu]
#
# The first run installs a Rust toolchain with those targets, a C cross compiler and QEMU under .tools/.
# Needs one of micromamba, mamba or conda.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
cd "$root"

# The standard libraries must be of the compiler's own version.
version=1.94.0
tools=$root/.tools/cross-$version
scripts/conda-install.sh "$tools" "rust=$version" gcc_linux-aarch64 gxx_linux-aarch64 qemu-execve-aarch64 \
    "rust-std-aarch64-apple-darwin=$version" "rust-std-aarch64-unknown-linux-gnu=$version"

export PATH=$tools/bin:$PATH CARGO_TARGET_DIR=$root/target/cross
# This compiler is older than the crate asks for, so turn on the features that became stable in Rust 1.95.
features=atomic_try_update,cfg_select,cold_path,if_let_guard,ptr_as_ref_unchecked
export RUSTC_BOOTSTRAP=1 RUSTFLAGS="-D warnings -Z crate-attr=feature($features)"
export CC_aarch64_unknown_linux_gnu=aarch64-conda-linux-gnu-gcc CXX_aarch64_unknown_linux_gnu=aarch64-conda-linux-gnu-g++
export AR_aarch64_unknown_linux_gnu=aarch64-conda-linux-gnu-ar
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-conda-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-execve-aarch64
export QEMU_LD_PREFIX=$tools/aarch64-conda-linux-gnu/sysroot
libgcc=$(aarch64-conda-linux-gnu-gcc -print-file-name=libgcc_s.so.1)
export QEMU_SET_ENV=LD_LIBRARY_PATH=${libgcc%/*}
export PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1

cross() {
    cargo "$1" --quiet --locked --ignore-rust-version --target "aarch64-$2" "${@:3}"
}

for step in ${*:-macos linux qemu}; do
    case $step in
    # The other features build C code, which would need Apple's SDK.
    macos) cross check apple-darwin --features formats,testing ;;
    linux) cross check unknown-linux-gnu --workspace --all-features ;;
    qemu)
        cross test unknown-linux-gnu --features compression --lib codec::
        cross test unknown-linux-gnu --features compression --test format1 --test format2
        ;;
    *) echo "there is no step $step" >&2 && exit 2 ;;
    esac
    echo "$step: passed"
done
