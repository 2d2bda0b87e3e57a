# shellcheck shell=bash
# Hosts that are QEMU guests. Their files are prepared as any host's are, then copied into a disk image.

# shellcheck disable=SC2034 # host.sh reads it
GUEST_BOOT_SECONDS=300
# The port of the sshd in guest-files, which serves only `lab on`.
GUEST_SHELL_PORT=2202

# plug_in_guest OCTET: the tap device is named like a host's veth, so that `unplug` finds it.
plug_in_guest() {
  ip tuntap add "veth$1" mode tap
  ip link set "veth$1" master br0 up
}

# make_guest_image OCTET
make_guest_image() {
  local root=$HOST/root
  cp -r --no-preserve=mode "$LAB_SOURCE/guest-files/." "$root/"
  configure_guest_network "$1"
  install_guest_shell_keys
  [[ $(<"$HOST/kind") == bare ]] || prepare_guest_kernel
  systemctl_on_disk enable lab-shell.service systemd-networkd.service
  # Under emulation each of these costs seconds at every boot.
  systemctl_on_disk mask \
    {ldconfig,serial-getty@,systemd-hwdb-update,systemd-journal-catalog-update,systemd-sysusers}.service

  mkfs.ext4 -q -d "$root" "$HOST/disk/image" "$HOST_DISK_SIZE" >/dev/null
  umount "$root"
  rm -r "$HOST"/disk/{changes,work}
}

configure_guest_network() {
  cat >"$HOST/root/etc/systemd/network/10-lab.network" <<END
[Match]
Name=eth0

[Network]
Address=$SUBNET.$1/24
Address=$SUBNET6:$1/64
Gateway=$GATEWAY
IPv6AcceptRA=no
IPv6DuplicateAddressDetection=0
END
}

# Uses copies of the keys, so that `lab on` still works after a test has changed the originals.
install_guest_shell_keys() {
  local root=$HOST/root
  install -m 600 "$root/etc/ssh/ssh_host_ed25519_key" "$root/etc/lab-shell/host_key"
  install -m 600 "$MUSTER_LAB/id.pub" "$root/etc/lab-shell/authorized_keys"
  echo "* $(<"$root/etc/ssh/ssh_host_ed25519_key.pub")" >"$HOST/known_hosts"
}

# Sets up the kernel modules and the sysctl that Kubernetes needs.
prepare_guest_kernel() {
  printf '%s\n' overlay br_netfilter >"$HOST/root/etc/modules-load.d/lab.conf"
  echo net.ipv4.ip_forward=1 | install -D -m 644 /dev/stdin "$HOST/root/etc/sysctl.d/80-lab.conf"
}

# run_on_guest CMD...: replaces this process.
run_on_guest() {
  local words=("${AS_ROOT_LOGIN[@]}" "$@")
  exec ssh -F none -i "$MUSTER_LAB/id" -p $GUEST_SHELL_PORT -o UserKnownHostsFile="$HOST/known_hosts" \
    -o BatchMode=yes -o IdentitiesOnly=yes -o LogLevel=ERROR -o ConnectTimeout=60 -o ServerAliveInterval=20 \
    "root@$SUBNET.$(<"$HOST/octet")" "cd / && exec ${words[*]@Q}" 7>&-
}
