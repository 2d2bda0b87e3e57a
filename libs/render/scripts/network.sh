# shellcheck shell=sh disable=SC2154
## Gives an interface static addresses with netplan, NetworkManager or systemd-networkd, whichever
## the image uses, and waits until the first address is up.
##
## Inputs:
##   interface  the interface's name, or empty for the first Ethernet interface
##   addresses  the addresses with their prefix lengths, separated by spaces
##   gateway    the next hop of the default route, or empty
##   dns        the name servers, separated by spaces
set -e
[ -n "$interface" ] || interface=$(ip -o link | awk -F'[:@] *' '/link\/ether/ { print $2; exit }')
## of_family 4|6 ADDRESSES: prints the addresses of that IP version, separated by commas.
of_family() { for address in $2; do case $1$address in 6*:*) echo "$address" ;; 4*:*) ;; 4*) echo "$address" ;; esac; done | paste -sd,; }
## list WORDS: prints the words as the items of a YAML list.
list() { echo "$1" | sed 's/[^ ][^ ]*/"&"/g; s/ /, /g'; }
ip link show dev "$interface" >/dev/null

if command -v netplan >/dev/null; then
  case $gateway in *:*) everywhere=::/0 ;; *) everywhere=0.0.0.0/0 ;; esac
  # This merges into cloud-init's file, which keeps the interface's name and the other interfaces.
  (umask 077 && cat >/etc/netplan/90-muster.yaml) <<END
network:
  version: 2
  ethernets:
    "$interface":
      dhcp4: false
      addresses: [$(list "$addresses")]
      routes: [${gateway:+"{to: '$everywhere', via: '$gateway'}"}]
      nameservers: {addresses: [$(list "$dns")]}
END
  netplan apply
elif systemctl -q is-active NetworkManager; then
  ## Collect nmcli's arguments in "$@".
  set --
  for family in 4 6; do
    [ -z "$(of_family $family "$addresses")" ] || set -- "$@" "ipv$family.method" manual \
      "ipv$family.addresses" "$(of_family $family "$addresses")" \
      "ipv$family.gateway" "$(of_family $family "$gateway")" "ipv$family.dns" "$(of_family $family "$dns")"
  done
  nmcli connection delete muster 2>/dev/null || true
  nmcli connection add type ethernet con-name muster ifname "$interface" connection.autoconnect-priority 999 "$@"
  nmcli connection up muster
else
  ## Hand the interface from cloud-init and ifupdown to systemd-networkd.
  mkdir -p /etc/systemd/network /etc/cloud/cloud.cfg.d
  echo 'network: {config: disabled}' >/etc/cloud/cloud.cfg.d/90-muster.cfg
  sed -i "s/^\(iface $interface inet\) dhcp/\1 manual/" /etc/network/interfaces.d/50-cloud-init* 2>/dev/null || true
  {
    printf '[Match]\nName=%s\n[Network]\nGateway=%s\nDNS=%s\n' "$interface" "$gateway" "$dns"
    for address in $addresses; do echo "Address=$address"; done
  } >/etc/systemd/network/05-muster.network
  if [ -n "$dns" ] && [ ! -L /etc/resolv.conf ]; then
    for server in $dns; do echo "nameserver $server"; done >/etc/resolv.conf
  fi
  systemctl enable systemd-networkd
  systemctl restart systemd-networkd
fi
for _ in $(seq 30); do
  ip -o address show dev "$interface" | grep -qF " ${addresses%%/*}/" && exit
  sleep 1
done
echo "muster: $interface did not get its address" >&2
exit 1
