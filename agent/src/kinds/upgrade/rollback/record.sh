# shellcheck shell=sh disable=SC2154
# Reports the upgrade's record, if it has begun.
[ -d "$record" ] || exit 0
say begun yes

# These are in the order of the renames, so none is missed while the phase changes.
for phase in armed restoring restored confirmed; do
  [ ! -e "$record/$phase" ] || say phase "$phase"
done
for name in from reason status; do
  say_first "$name" "$record/$name"
done
is_same_boot || say rebooted yes

if [ ! -e "$record/confirmed" ]; then
  content "$record/output" | tail -n 15 | cut -c 1-2000 | say_lines output
  content "$record/journal" | say_lines journal
fi
