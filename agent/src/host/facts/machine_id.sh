# shellcheck shell=sh
# Says the machine id. The second file counts only if the first has none.

say_first machine_id /etc/machine-id
say_first machine_id /var/lib/dbus/machine-id
