# shellcheck shell=sh disable=SC2154
# Says whether a service runs and since when, with the host's boot ID and its two clocks.
# Input: service.
systemctl show "$service" --property=SubState,ExecMainStartTimestampMonotonic
say_first boot /proc/sys/kernel/random/boot_id
say_first uptime /proc/uptime
say now "$(date +%s)"
