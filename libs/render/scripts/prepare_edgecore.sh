# shellcheck shell=sh disable=SC2154
## Continues prepare.sh for a KubeEdge node: a CNI network if there is none, containerd, and keadm.
##
## Inputs:
##   version   the release of keadm
##   archives  one line of `CPU URL SHA512` for each archive, or empty to download none
if ! has_cni; then
  if [ -n "$install" ] && [ ! -e /opt/cni/bin/bridge ]; then add containernetworking-plugins containernetworking-plugins; fi
  mkdir -p /opt/cni/bin
  for plugin in /usr/lib/cni/* /usr/libexec/cni/*; do
    [ ! -x "$plugin" ] || [ -e "/opt/cni/bin/${plugin##*/}" ] || ln -s "$plugin" /opt/cni/bin/
  done
  needs_bridge=yes
fi
set_up_containerd
# It sorts late, so that an add-on's configuration would win.
[ -z "${needs_bridge:-}" ] || put /etc/cni/net.d/99-muster-bridge.conflist <<'END'
{"cniVersion": "0.4.0", "name": "muster", "plugins": [
  {"type": "bridge", "bridge": "cni0", "isGateway": true, "ipMasq": true,
   "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]], "routes": [{"dst": "0.0.0.0/0"}]}},
  {"type": "portmap", "capabilities": {"portMappings": true}}]}
END

if [ -n "$archives" ] && [ "$(/usr/local/bin/keadm version -o short 2>/dev/null)" != "$version" ]; then
  ## A 64-bit ARM kernel may run a 32-bit system, which needs the 32-bit keadm.
  case $(uname -m):$(getconf LONG_BIT) in x86_64:64) cpu=amd64 ;; aarch64:64) cpu=arm64 ;; aarch64:* | armv[78]l:*) cpu=arm ;; *) cpu=none ;; esac
  archive=$(echo "$archives" | sed -n "s/^$cpu //p")
  [ -n "$archive" ] || fail "there is no keadm for this CPU"
  mkdir -p /usr/local/bin
  get "${archive% *}" /var/lib/muster/keadm.tar.gz
  echo "${archive#* }  /var/lib/muster/keadm.tar.gz" | sha512sum -c --quiet || fail "keadm's archive does not match its checksum"
  tar -xzOf /var/lib/muster/keadm.tar.gz --wildcards '*keadm/keadm' >/usr/local/bin/keadm.new
  chmod 755 /usr/local/bin/keadm.new
  mv /usr/local/bin/keadm.new /usr/local/bin/keadm
  rm /var/lib/muster/keadm.tar.gz
fi
