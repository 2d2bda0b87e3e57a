# shellcheck shell=sh disable=SC2154
# Says what keeps a node's service from making its Node Ready. It follows crash_loop.sh.
# Input: service.
if wait_for_crash_loop; then
  say trouble crash_loop
  exit
fi

# A kubelet's eighth try comes after about half a minute. An outage is not a refusal.
while sleep 3 && echo; do
  run=$(systemctl show "$service" --property=InvocationID --value)
  tries=$(journalctl "_SYSTEMD_INVOCATION_ID=$run" --lines=2000 --output=cat --quiet | grep ' register.* node')
  case $tries in *'Successfully registered node'*) exit ;; esac

  if [ "$(echo "$tries" | grep -cE 'webhook|denied|is forbidden|is invalid')" -ge 8 ]; then
    say trouble refused
    exit
  fi
done
