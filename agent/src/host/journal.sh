# shellcheck shell=sh disable=SC2154
# Prints the end of a service's journal.
# Input: service.
journalctl --unit="$service" --boot --lines=400 --output=cat --no-pager --quiet |
  cut -c 1-2000 | say_lines line
