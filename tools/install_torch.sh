#!/usr/bin/env bash
# Install the pinned torch and torchvision in one build: install_torch.sh PIP auto|pypi|cpu|cu126|…
set -euo pipefail
pip=$1 build=$2
pins=$(grep '^torch' "$(dirname "$0")/../constraints.txt")

from_pytorch() {
    # shellcheck disable=SC2046,SC2001
    "$pip" install --quiet "${@:2}" --extra-index-url "https://download.pytorch.org/whl/$1" $(sed "s/\$/+$1/" <<<"$pins")
}

if [ "$build" = auto ]; then
    # A cluster's login node has no GPU, but the nodes that share this environment do.
    if [ "$(uname)" = Linux ] && ! command -v nvidia-smi sbatch >/dev/null && ! "$pip" show --quiet torch 2>/dev/null; then
        from_pytorch cpu --retries 0 2>/dev/null || echo "torch's small CPU build cannot be fetched, so PyPI's is taken." >&2
    fi
elif [ "$build" = pypi ]; then
    # pip takes any other build of the pinned version for this one.
    if "$pip" show torch 2>/dev/null | grep '^Version: .*+' >/dev/null; then
        "$pip" uninstall --quiet --yes torch torchvision
    fi
else
    from_pytorch "$build"
fi
