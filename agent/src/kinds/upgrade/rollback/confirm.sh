# shellcheck shell=sh disable=SC2154
# Confirms the upgrade, unless its rollback has been decided. record.sh follows it.
if is_same_boot && [ "$(content "$record/status")" = 0 ]; then
  advance armed confirmed
fi

if [ -e "$record/confirmed" ] && ! is_any_pending; then
  systemctl stop "$unit" 2>/dev/null
  clean_up
  # This only makes systemd forget the unit, so the node need not stay cordoned for it.
  systemctl daemon-reload </dev/null >/dev/null 2>&1 &
fi
