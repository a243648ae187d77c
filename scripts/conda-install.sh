#!/usr/bin/env bash
# Installs packages from conda-forge in a folder, unless that has been done.
#
#     scripts/conda-install.sh FOLDER PACKAGE...
set -euo pipefail

[[ -e $1/installed ]] && exit
if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "$0: install micromamba, mamba or conda, which is needed to fetch $2 from conda-forge" >&2
    exit 1
fi
# An installation that was stopped is of no use.
[[ -d $1/conda-meta ]] && rm -rf "$1"
"$installer" create --quiet --yes --prefix "$1" --override-channels -c conda-forge "${@:2}" >&2
touch "$1/installed"
