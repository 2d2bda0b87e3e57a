# shellcheck shell=sh disable=SC2154
# Tells when a service can't stay up.
# Input: service.

# wait_for_crash_loop: returns once the service has kept going down for 22 s, which is three starts
# at the packages' RestartSec=10. It fails if the service stays up for 10 s.
wait_for_crash_loop() {
  previous=
  first_down=
  last_down=
  # Printing ends the script once nobody reads its output.
  while sleep 1 && echo; do
    read -r now _ </proc/uptime
    now=${now%.*}
    # This has the state and the time of the last start, so it changes with each restart.
    current=$(systemctl show "$service" --property=SubState,ExecMainStartTimestampMonotonic)

    if [ "$current" = "$previous" ] && [ "${current#*SubState=running}" != "$current" ]; then
      [ $((now - last_down)) -lt 10 ] || return 1
    else
      last_down=$now
      [ $((now - ${first_down:=$now})) -lt 22 ] || return 0
    fi
    previous=$current
  done
  return 1
}
