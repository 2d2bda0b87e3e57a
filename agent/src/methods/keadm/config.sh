# shellcheck shell=sh
edge_config=/etc/kubeedge/config/edgecore.yaml

# edge_setting MODULE KEY: prints a value from that file, where modules have keys of the same name.
edge_setting() {
  content "$edge_config" | sed -n "/^ *$1:/,\$ s/^ *$2: *//p" | head -n 1 | tr -d "\"'"
}
