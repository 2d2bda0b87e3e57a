#!/usr/bin/env bash
# rpm_updates.sh: runs on a lab host that has Debian's dnf unpacked, and makes that its package manager.
# It installs the first version of some made-up packages, and leaves their updates in /root/updates.
set -euo pipefail
rm /usr/bin/apt-get
ldconfig
mkdir -p /etc/rpm /etc/dnf/vars /etc/yum.repos.d /root/updates
echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
echo 12 >/etc/dnf/vars/releasever

# pack NAME VERSION [TAG]: each has a configuration file that is not marked `noreplace`.
pack() {
  cat >/tmp/spec <<END
Name: $1
Version: $2
Release: 1
Summary: A stand-in
License: none
BuildArch: noarch
${3:-}
%description
%install
mkdir -p %{buildroot}/etc
echo the default of version $2 >%{buildroot}/etc/$1.conf
%files
%config /etc/$1.conf
END
  rpmbuild --quiet -bb --define "_rpmdir /root/$2" --define '__os_install_post %{nil}' /tmp/spec
}

long_name=till-library-with-a-name-that-is-too-long-for-one-line
for name in kubelet till-app till-plugin; do pack $name 1; done
pack kubelet 2
pack till-app 2 "Requires: $long_name"
pack $long_name 2
pack till-plugin 2 'Requires: kubelet >= 2'

rpm --install --force-debian /root/1/noarch/*.rpm
mv /root/2/noarch/*.rpm /root/updates/
createrepo_c --quiet /root/updates
