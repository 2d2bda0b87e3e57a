# shellcheck shell=sh disable=SC2015,SC2086,SC2154
## Continues prepare.sh with apt and dnf.
##
## They read a copy of the host's sources, to which Muster's repositories are added. A repository
## reaches the host's own sources only after its packages are installed, so no failure or power
## cut leaves a broken one. apt also gets its own lists, whose lock nothing else holds.
## if install
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
sources=$work/sources
options="-o Dir::State::Lists=$work/lists -o Dir::Etc::SourceParts=$sources -o Dir::Etc::SourceList=-"
mkdir -p $sources $work/lists/partial
cp /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/yum.repos.d/* $sources 2>/dev/null || :

apt_get() { apt-get -qy $options -o DPkg::Lock::Timeout=300 -o DPkg::Options::=--force-confold "$@"; }
## Reads the package lists once. A broken repository matters only if a package is then missing.
refresh() { [ "$fresh" ] || apt_get update || :; fresh=1; }
## unfinished [PREFIX]: succeeds if dpkg has left such a package half installed.
unfinished() { dpkg -l | grep -q "^.[HUFWt]. *$1"; }

## Finishes a run of dpkg that was cut short. `apt-get check` first waits for one that is at work.
resume() { [ -z "$(ls /var/lib/dpkg/updates)" ] || apt_get check || dpkg --force-confold --configure -a || :; }

## add DEBIAN_PACKAGES RPM_PACKAGES: installs packages, and removes none.
add() {
  if has apt-get; then
    refresh
    ! unfinished '' || apt_get install -f --no-remove --allow-change-held-packages
    apt_get install --no-install-recommends --no-remove $1
  else
    ## dnf5 has no --disableexcludes, but both versions have this setting.
    dnf install -y --setopt=reposdir=$sources --setopt='*.skip_if_unavailable=1' ${name:+--setopt=disable_excludes=$name} $2
  fi
}

## get_key URL: downloads a repository's key, with apt's own settings for proxies and CAs.
get_key() { rm -f $work/$name.asc && /usr/lib/apt/apt-helper $options download-file $1 $work/$name.asc; }

## apt_repo NAME URL SUITE KEY_URLS: adds a repository, with the first key that verifies it.
apt_repo() {
  name=muster-$1 url=$2 cause=
  ## apt refuses all its sources if two of them give one repository different keys.
  sed -i "\|^ *deb.*$url|d" $sources/*.list || :
  grep -lsF $url $sources/*.sources | xargs rm -f
  echo "deb [signed-by=$work/$name.asc] $url $3" >$sources/$name.list
  for key in $4; do
    if said=$(get_key $key 2>&1); then
      said=$(apt_get update --no-list-cleanup -o Dir::Etc::SourceParts=- -o Dir::Etc::SourceList=$sources/$name.list 2>&1) && return
    elif [ "$cause" ]; then
      continue
    fi
    ## Another key helps only against a bad signature.
    case $said in *ignature*) cause=${cause:-$said} ;; *) cause=$said && break ;; esac
  done
  echo "$cause"
  case $cause in *EXPKEYSIG* | *Expired*) fail "the signing key has expired for $url" ;; esac
  fail "cannot use the repository $url"
}

## dnf_repo NAME URL KEY_URL EXCLUDED_PACKAGES: adds a repository.
dnf_repo() {
  name=muster-$1
  printf '%s\n' "[$name]" name=$name baseurl=$2 gpgcheck=1 gpgkey=$3 skip_if_unavailable=1 "exclude=$4" >$sources/$name.repo
}

## Adds the latest repository to the host's own sources, unless apt has it already.
save_repo() {
  has apt-get || { cp $sources/$name.repo /etc/yum.repos.d; return; }
  put /etc/apt/keyrings/$name.asc <$work/$name.asc
  grep -rqsF $url /etc/apt/sources.list* || sed "s|$work|/etc/apt/keyrings|" $sources/$name.list >/etc/apt/sources.list.d/$name.list
}

install_tools() {
  for tool in curl gzip ip iptables pidof sysctl tar; do
    has $tool && continue
    add '--no-upgrade ca-certificates curl gzip iproute2 iptables procps tar' 'ca-certificates /usr/bin/curl gzip iproute iptables procps-ng tar'
    break
  done
}
## end
