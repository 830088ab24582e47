# Sourced by the scripts here: moves to a copy of the checkout, which is deleted at exit, so that
# their unusual builds leave nothing behind.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/cknn"
cd "$(dirname "${BASH_SOURCE[0]}")/.."
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$scratch/cknn"
cd "$scratch/cknn"
unset PYTHONPATH CKNN_ISA
