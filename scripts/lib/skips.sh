# shellcheck shell=bash
# The list of what a test run has skipped. The tests append to it too (tests/e2e/support/skip.rs).

# A reason with more tests than this is shown with a count for each module, in place of their names.
MOST_NAMES_SHOWN=12

# Starts an empty list, whose lines are REASON, a tab, and NAME.
open_skip_log() {
  mkdir -p "$CARGO_TARGET_DIR"
  MUSTER_SKIP_LOG=$(mktemp)
  export MUSTER_SKIP_LOG
}

# record_skip NAME REASON
record_skip() {
  printf '%s\t%s\n' "$2" "$1" >>"$MUSTER_SKIP_LOG"
}

# Prints the list grouped by reason, and keeps all of it in the target directory.
print_skips() {
  local list=$CARGO_TARGET_DIR/skipped.tsv reason
  LC_ALL=C sort -u "$MUSTER_SKIP_LOG" >"$list"
  rm -f "$MUSTER_SKIP_LOG"
  if [[ ! -s $list ]]; then
    printf '\nSkipped: nothing.\n'
    return
  fi

  printf '\nSkipped (the full list is in %s):\n' "$list"
  while read -r reason; do
    printf '\n  Because %s:\n' "$reason"
    REASON=$reason awk -F '\t' '$1 == ENVIRON["REASON"] { print $2 }' "$list" | print_names
  done < <(cut -f1 "$list" | uniq)
}

# Indents the sorted names on standard input, or their modules if there are many.
print_names() {
  local names
  names=$(cat)
  if (($(wc -l <<<"$names") > MOST_NAMES_SHOWN)); then
    names=$(cut -d: -f1 <<<"$names" | uniq -c | awk '{ print $2 ":: (" $1 ")" }')
  fi
  awk '{ print "    " $0 }' <<<"$names"
}
