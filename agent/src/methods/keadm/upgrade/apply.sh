# shellcheck shell=sh disable=SC2154
# Replaces edgecore, which has been stopped, and starts the new one.
# Inputs: arguments, as quoted words; new_keadm, the path of the target's keadm; to, its version.
put_keadm "$new_keadm" /usr/local/bin/keadm

unit=/etc/systemd/system/edgecore.service
[ ! -e $unit ] || cp -a $unit "$saved/edgecore.service"
# If the unit is disabled, keadm looks for a process to kill instead, and fails if there is none.
systemctl --quiet is-enabled edgecore || systemctl --quiet enable edgecore

eval "set -- $arguments"
/usr/local/bin/keadm "$@" </dev/null
rm -rf "/etc/kubeedge/upgrade/$to"

# Before v1.21, keadm writes a new unit, which lacks the host's own settings such as a proxy.
if [ -e "$saved/edgecore.service" ] && ! cmp -s "$saved/edgecore.service" $unit; then
  cp -a --remove-destination "$saved/edgecore.service" $unit
  systemctl daemon-reload
  systemctl restart edgecore
fi
