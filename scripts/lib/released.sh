# shellcheck shell=bash
# The first release, which compatibility is checked against. Source build.sh first.

RELEASED_COMMIT=def14bf3f177014cc15b822b7b110f9b682ea4f5

# Compiled dependencies stay where they are, also for a run that has another target directory.
export CARGO_BUILD_BUILD_DIR=${CARGO_BUILD_BUILD_DIR:-$CARGO_TARGET_DIR}
[[ $CARGO_BUILD_BUILD_DIR == /* ]] || CARGO_BUILD_BUILD_DIR=$PWD/$CARGO_BUILD_BUILD_DIR

# unpack_released DIRECTORY: writes the release's source tree there, from git's history.
unpack_released() {
  if ! git cat-file -e "$RELEASED_COMMIT^{commit}" 2>/dev/null; then
    if [[ $(git rev-parse --is-shallow-repository 2>/dev/null) == true ]]; then
      die "this shallow clone lacks the released commit ${RELEASED_COMMIT:0:7}; run 'git fetch --unshallow'"
    fi
    die "the released commit ${RELEASED_COMMIT:0:7} was not found; run this in a full git clone of Muster"
  fi
  mkdir -p "$1"
  git archive "$RELEASED_COMMIT" | tar -x -C "$1"
}

# released_cargo ARGUMENT...: runs cargo on the release's source, with $SCRATCH/target for its results.
#
# Cargo names a workspace crate's files after its version and its path within the workspace, so the
# release would overwrite the current build. A workspace wrapper is part of that name, even one that
# does nothing, and does not apply to dependencies.
released_cargo() (
  unpack_released "$SCRATCH/source"
  cd "$SCRATCH/source" || exit
  CARGO_TARGET_DIR=$SCRATCH/target CARGO_INCREMENTAL=0 RUSTC_WORKSPACE_WRAPPER=$(command -v env) cargo "$@"
)
