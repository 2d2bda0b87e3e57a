# shellcheck shell=bash
# The environment in which scripts build Muster. It leaves them in the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
# shellcheck source=scripts/lib/cache.sh
source scripts/lib/cache.sh

export PATH=$CACHE/bin:$PATH
# Outside the checkout, so that a fresh clone builds only Muster's own crates.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CACHE/target}

# Cargo compares only modification times, so it would reuse a newer build of another checkout.
rebuild_after_another_checkout() {
  local marker=$CARGO_TARGET_DIR/checkout
  if [[ -f $marker && ! $(<"$marker") -ef . ]]; then
    find . \( -name lib.rs -o -name main.rs \) -exec touch {} +
  fi
  mkdir -p "$CARGO_TARGET_DIR"
  echo "$PWD" >"$marker"
}
rebuild_after_another_checkout
