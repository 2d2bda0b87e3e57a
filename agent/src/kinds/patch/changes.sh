# shellcheck shell=sh disable=SC2154
# Reports which packages have changed since install.sh first ran.
# Input: id, as for install.sh.
record=$state/tasks/$id
[ -e "$record/packages" ] || exit 0

"${manager}_installed" | sort >"$record/packages.now" || exit
comm -23 "$record/packages" "$record/packages.now" | say_lines before
comm -13 "$record/packages" "$record/packages.now" | say_lines after
rm "$record/packages.now"
