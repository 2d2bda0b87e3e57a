# shellcheck shell=bash
# One bridge, and a network namespace on it for each host and each cluster other than main.

SUBNET=10.77.0
SUBNET6=fd77:
GATEWAY=$SUBNET.1
FIRST_OCTET=2
LAST_OCTET=249

has_ipv6() { grep -qsx 0 /proc/sys/net/ipv6/conf/default/disable_ipv6; }

# Fixed, so that ARP caches stay valid when an address is reused.
mac_address() { printf '02:77:00:00:00:%02x' "$1"; }

make_bridge() {
  ip -batch - <<END
link set lo up
link add br0 address $(mac_address 1) up type bridge mcast_snooping 0
address add $GATEWAY/24 dev br0
END
  if has_ipv6; then ip address add $SUBNET6:1/64 dev br0 nodad; fi
  # As a router with no routes, the gateway rejects packets for other networks instead of dropping them.
  echo 1 >/proc/sys/net/ipv4/ip_forward
}

# claim_octet OWNER: reserves an address and prints its last octet. A freed address is reused as late as possible.
claim_octet() { exclusively "$MUSTER_LAB/locks/addresses" claim_next_octet "$1"; }

claim_next_octet() {
  local directory=$MUSTER_LAB/addresses octet=$LAST_OCTET tries
  [[ ! -e $directory/latest ]] || octet=$(<"$directory/latest")
  for ((tries = FIRST_OCTET; tries <= LAST_OCTET; tries++)); do
    octet=$((octet == LAST_OCTET ? FIRST_OCTET : octet + 1))
    [[ -e $directory/$octet ]] && continue
    echo "$1" >"$directory/$octet"
    echo $octet >"$directory/latest"
    echo $octet
    return
  done
  die "no free address is left"
}

# plug_in NAMESPACE OCTET: creates a network namespace, and connects it to the bridge.
plug_in() {
  local namespace=$1 octet=$2
  ip netns add "$namespace"
  ip link add "veth$octet" master br0 up type veth \
    peer name eth0 address "$(mac_address "$octet")" netns "$namespace"
  ip -netns "$namespace" -batch - <<END
link set lo up
link set eth0 up
address add $SUBNET.$octet/24 dev eth0
route add default via $GATEWAY
END
  if has_ipv6; then ip -netns "$namespace" address add "$SUBNET6:$octet/64" dev eth0 nodad; fi
}

# unplug NAMESPACE OCTET: undoes plug_in, even a partial one, and frees the address.
unplug() {
  ip link delete "veth$2" 2>/dev/null || true
  [[ ! -e /run/netns/$1 ]] || ip netns delete "$1"
  rm -f "$MUSTER_LAB/addresses/$2"
}
