# shellcheck shell=sh disable=SC2086,SC2154
# Has dnf 4 or 5 choose the packages, and simulate their installation.

# dnf sees no other repository and no other package, and none of the host's exclusions and version locks.
mkdir "$work/repos"
printf '%s\n' '[main]' "reposdir=$work/repos" "cachedir=$work/cache" "system_cachedir=$work/cache" "logdir=$work" \
  "persistdir=$work" plugins=0 zchunk=0 install_weak_deps=0 >"$work/dnf.conf"
printf '%s\n' '[muster]' name=muster "baseurl=file://$work/repository" skip_if_unavailable=0 \
  includepkgs=kubeadm,kubectl,kubelet >"$work/repos/muster.repo"
own_dnf() { dnf --config="$work/dnf.conf" --releasever=0 "$@"; }
query() { own_dnf -q repoquery --arch="$(rpm --eval '%{_arch}')" --latest-limit=1 "$@" 2>>"$work/output"; }

# sha256_of PATH: prints a package's checksum, which dnf does not show, if the index is easy to read.
sha256_of() {
  find "$work/repository" -name '*primary.xml*' -exec gzip -cdf {} + | tr -d '\n' | sed 's/<package /\n/g' |
    grep -aF "href=\"$1\"" | sed -n 's/.*<checksum type="sha256"[^>]*>\([0-9a-f]*\)<.*/\1/p'
}

chosen=
for package in $wanted; do
  name=${package%%=*}
  found=$(query --qf '%{version}-%{release} %{downloadsize} %{installsize}' "$name-${package#*=}") || give_up unverified
  [ -n "$found" ] || { say missing "$package" && exit 0; }
  version=${found%% *}
  chosen="$chosen $name-$version"

  path=$(query --location "$name-$version")
  path=${path#*"$work"/repository/}
  say package "$name $version $path ${found#* } $(sha256_of "$path")"
done

# dnf has no simulation, but it resolves everything before it asks.
own_dnf install --assumeno $chosen >"$work/output" 2>&1
grep -q 'Operation aborted\|Nothing to do' "$work/output" || give_up dependencies
