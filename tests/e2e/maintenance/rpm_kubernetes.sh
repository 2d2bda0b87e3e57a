#!/usr/bin/env bash
# rpm_kubernetes.sh MIRROR: runs on a lab host that has Debian's dnf unpacked, and Kubernetes 1.33.4 as plain binaries.
# It makes those RPM packages, and leaves signed repositories with them and with 1.34.3 in /root/repositories.
set -euo pipefail
mirror=$1
channel=/root/repositories/core:/stable:
ldconfig
mkdir -p /etc/rpm /etc/yum.repos.d /root/programs
printf '%s\n' '%_dbpath /var/lib/rpm' '%_gpg_name A test' '%__gpg /usr/bin/gpg' >/etc/rpm/macros
gpg --batch --quiet --passphrase '' --quick-generate-key 'A test' rsa2048 sign never

# pack NAME VERSION: like some real packages, it restarts the kubelet.
pack() {
  curl -fsS -o "/root/programs/$1" "$mirror/kubernetes/release/v$2/bin/linux/$(dpkg --print-architecture)/$1"
  cat >/tmp/spec <<END
Name: $1
Version: $2
Release: 150500.1.1
Summary: A stand-in
License: none
AutoReqProv: no
%description
%install
install -D -t %{buildroot}/usr/bin /root/programs/$1
%post -p <lua>
os.execute("systemctl try-restart kubelet")
%files
/usr/bin/$1
END
  rpmbuild --quiet -bb --define "_rpmdir $channel/v${2%.*}/rpm" --define '_binary_payload w0.ufdio' \
    --define '__os_install_post %{nil}' --define '_build_id_links none' /tmp/spec
}

for version in 1.33.4 1.34.3; do
  repository=$channel/v${version%.*}/rpm
  pack kubeadm $version
  pack kubelet $version
  rpmsign --addsign "$repository"/*/*.rpm
  createrepo_c --quiet "$repository"
  gpg --armor --export >"$repository/repodata/repomd.xml.key"
done

rpm --install --force-debian --noscripts "$channel"/v1.33/rpm/*/*.rpm
rm -r /root/programs

# Debian's rpm refuses to install without this flag, which no other system has.
# shellcheck disable=SC2016
printf '#!/bin/sh\ncase $1 in --upgrade) set -- --force-debian "$@" ;; esac\nexec /usr/bin/rpm "$@"\n' |
  install /dev/stdin /usr/local/bin/rpm
