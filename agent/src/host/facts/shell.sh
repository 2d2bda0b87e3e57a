# shellcheck shell=sh
# Stops if the shell cannot start a program, since every other fact would then be wrong.
if ! env true 2>/dev/null; then
  say cannot_run_programs yes
  exit 0
fi
