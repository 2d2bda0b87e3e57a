# shellcheck shell=sh disable=SC2154
# Reports the boot id, and reboots if it is the given one. That makes the script safe to repeat.
# Input: boot_to_end.
boot=$(content /proc/sys/kernel/random/boot_id)
say boot "$boot"
if [ "$boot" = "$boot_to_end" ]; then
  # The shutdown may cut systemctl off, so only the next boot id shows whether it worked.
  systemctl --no-block reboot || true
fi
