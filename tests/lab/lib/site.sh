# shellcheck shell=bash
# Sites: a private network behind a router that does NAT. All sites use the same subnet.

SITE_SUBNET=192.168.1

# add_site NAME: the router drops inbound connections, and blocks the site's hosts from the mirror.
add_site() {
  local router=site:$1 octet
  check_name "$1"
  octet=$(claim_octet "site $1")
  plug_in "$router" "$octet"
  ip -netns "$router" -batch - <<END
link add lan address $(mac_address 1) up type bridge
address add $SITE_SUBNET.1/24 dev lan
END
  ip netns exec "$router" sh -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
  ip netns exec "$router" nft -f - <<END
table ip router {
  chain out { type nat hook postrouting priority srcnat; oifname eth0 masquerade; }
  chain through {
    type filter hook forward priority filter
    iifname eth0 ct state new drop
    oifname eth0 tcp dport ${MIRROR##*:} reject
  }
}
END
  echo "$SUBNET.$octet"
}

# plug_into_site NAMESPACE SITE OCTET
plug_into_site() {
  ip netns add "$1"
  # The namespace of a removed host keeps its link for as long as it has sockets that are closing.
  ip -netns "site:$2" link delete "port$3" 2>/dev/null || true
  ip -netns "site:$2" link add "port$3" master lan up type veth \
    peer name eth0 address "$(mac_address "$3")" netns "$1"
  ip -netns "$1" -batch - <<END
link set lo up
link set eth0 up
address add $SITE_SUBNET.$3/24 dev eth0
route add default via $SITE_SUBNET.1
END
}

# switch_link HOST|site:SITE down|up: a link that is down drops packets without sending an error.
switch_link() {
  local rules='table inet cut; delete table inet cut'
  case $2 in
    down) rules+='
      table inet cut {
        chain in { type filter hook prerouting priority raw; iifname eth0 drop; }
        chain out { type filter hook postrouting priority raw; oifname eth0 drop; }
      }' ;;
    up) ;;
    *) usage ;;
  esac
  [[ -e /run/netns/$1 ]] || die "$1 is not a site or a host, or is a QEMU guest, whose link can't be cut"
  ip netns exec "$1" nft -f - <<<"$rules"
}
