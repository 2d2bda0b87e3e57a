# shellcheck shell=bash
# The environment in which scripts build Muster. It leaves them in the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
# shellcheck source=scripts/lib/cache.sh
source scripts/lib/cache.sh

export PATH=$CACHE/bin:$PATH
# Outside the checkout, so that a fresh clone builds only Muster's own crates.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CACHE/target}
