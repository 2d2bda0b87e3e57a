# shellcheck shell=sh disable=SC2086,SC2154
## Ends prepare.sh for a KubeEdge node: a CNI network if there is none, and keadm.
##
## Inputs:
##   version   the release of keadm
##   archives  one line of `CPU URL SHA512` for each archive, or empty to download none
## if install
install_packages() {
  resume
  install_tools
  has_cni || [ -e /opt/cni/bin/bridge ] || add containernetworking-plugins containernetworking-plugins
  ## if has_containerd
  ! lacks_containerd || install_containerd
  ## end
}
## end

## The file sorts late, so that an add-on's configuration would win.
node_files() {
  has_cni || echo '{"cniVersion":"0.4.0","name":"muster","plugins":[{"type":"bridge","bridge":"cni0","isGateway":true,"ipMasq":true,"ipam":{"type":"host-local","ranges":[[{"subnet":"10.88.0.0/16"}]],"routes":[{"dst":"0.0.0.0/0"}]}},{"type":"portmap","capabilities":{"portMappings":true}}]}' |
    put /etc/cni/net.d/99-muster-bridge.conflist
}

## if archives
install_keadm() {
  ## A 64-bit ARM kernel may run a 32-bit system, which needs the 32-bit keadm.
  case $(uname -m):$(getconf LONG_BIT) in x86_64:64) cpu=amd64 ;; aarch64:64) cpu=arm64 ;; aarch64:* | armv[78]l:*) cpu=arm ;; *) cpu=none ;; esac
  archive=$(echo "$archives" | sed -n "s/^$cpu //p")
  [ "$archive" ] || fail "there is no keadm for this CPU"
  curl -fsSL --connect-timeout 20 --speed-time 60 --speed-limit 100 -o $work/tgz "${archive% *}"
  echo "${archive#* }  $work/tgz" | sha512sum -c --quiet || fail "keadm's archive does not match its checksum"
  tar -xzOf $work/tgz --wildcards '*keadm/keadm' >$work/keadm
  back_up $keadm
  install -D $work/keadm $keadm
}
## end

prepare() {
  ## if install
  install_packages
  ## end
  set_up_kernel
  has_cni || for plugin in /usr/lib/cni/* /usr/libexec/cni/*; do
    mkdir -p /opt/cni/bin
    [ ! -x $plugin ] || [ -e /opt/cni/bin/${plugin##*/} ] || ln -s $plugin /opt/cni/bin/
  done
  ## if has_containerd
  set_up_containerd
  ## end
  node_files
  ## if archives
  keadm=/usr/local/bin/keadm
  [ "$($keadm version -o short 2>/dev/null)" = "$version" ] || install_keadm
  ## end
}
