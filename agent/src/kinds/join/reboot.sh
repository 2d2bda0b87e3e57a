# shellcheck shell=sh disable=SC2154
# In: ending, the boot that is to end. Naming it makes this safe to repeat.
boot=$(content /proc/sys/kernel/random/boot_id)
say boot "$boot"
[ "$boot" != "$ending" ] || systemctl --no-block reboot || true
