# shellcheck shell=sh disable=SC2154
# Deletes what an upgrade that has not finished leaves outside the staging directory.
# Inputs: new_keadm and to, as for apply.sh.
rm -f "$new_keadm"
[ -z "$to" ] || rm -rf "/etc/kubeedge/upgrade/$to"
