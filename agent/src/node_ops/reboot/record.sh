# shellcheck shell=sh disable=SC2154
# Says the present boot ID, and that of the boot which the reboot `id` is to end, if it has begun.
# Input: id.
record=$state/reboots/$id
boot=$(content /proc/sys/kernel/random/boot_id)
say boot "$boot"
say_first ended "$record"
