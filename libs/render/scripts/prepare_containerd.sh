# shellcheck shell=sh disable=SC1091,SC2015,SC2034,SC2086,SC2154
## Continues prepare.sh with containerd.
##
## Inputs:
##   has_containerd     not empty if the runtime is containerd
##   oldest             the oldest version with which the node can start
##   containerd_mirror  download.docker.com or a mirror of it
##   prefers_docker     not empty to take Docker's package even if the distribution's would do
##   systemd_cgroup     `true` or `false`, for containerd's SystemdCgroup
##   mirrors            one line of `REGISTRY URL` for each registry mirror
##   pause_image        the sandbox image, or empty for containerd's default
## if has_containerd
## if install
## suits VERSION: succeeds if the node can use that containerd.
suits() { printf '%s\n' $oldest "${1#v}" | sort -VC; }
lacks_containerd() { ! suits "$(containerd -v | cut -d' ' -f3)" || unfinished containerd; }

## Installs the distribution's containerd if that suits, and otherwise Docker's containerd.io.
install_containerd() {
  . /etc/os-release
  docker=$containerd_mirror/linux
  if has apt-get; then
    refresh
    offered=$(apt-cache $options policy containerd | sed -n 's/.*Candidate: \([0-9]\)/\1/p')
    ## if prefers_docker
    name=muster-containerd
    ! get_key $docker/$ID/gpg >/dev/null 2>&1 || offered=0
    ## end
    ## Replacing containerd.io would remove Docker. With no offer, apt's error tells why.
    if suits ${offered:-9} && ! dpkg -S bin/containerd 2>&1 | grep -q '\.io:'; then add containerd; return; fi
    apt_repo containerd $docker/$ID "$VERSION_CODENAME stable" $docker/$ID/gpg
  else
    case $ID in fedora | amzn) add '' containerd; return ;; esac
    dnf_repo containerd "$docker/rhel/\$releasever/\$basearch/stable" $docker/rhel/gpg
  fi
  ## It takes the place of the distribution's containerd and runc, if the host has an old one.
  add "containerd.io $(! has containerd || echo --remove)" containerd.io
  save_repo
}
## end

config=/etc/containerd/config.toml

## Gives containerd the settings that a node needs. A dump has every setting under the names of
## whichever version this is, but none of a plugin that is disabled.
containerd_files() {
  before=$(containerd config dump)
  before=$(echo "$before" | sed '/^imports = /d')
  draft=$(mktemp -p $work)
  echo "$before" | sed '/^disabled_plugins/ s/["'\''][a-z0-9.]*cri["'\''],\? *//g' >$draft
  after=$(containerd -c $draft config dump)

  edits='/^imports = /d; s/\(SystemdCgroup = \).*/\1'$systemd_cgroup/
  echo "$after" | grep -q SystemdCgroup || edits="$edits; s/runc\.options\]/&\nSystemdCgroup = $systemd_cgroup/"
  ## if pause_image
  edits="$edits; s|\(^ *sandbox\(_image\)\? = \).*|\1\"$pause_image\"|"
  ## end
  ## if mirrors
  edits="$edits; /\.registry\]/,/config_path/ s|\(config_path = \).*|\1\"/etc/containerd/certs.d\"|"
  echo "$mirrors" | while read -r registry mirror; do
    file=/etc/containerd/certs.d/$registry/hosts.toml
    grep -qsF "\"$mirror\"]" $file || printf '[host."%s"]\ncapabilities = ["pull", "resolve"]' "$mirror" | put $file
  done
  ## end
  ## Debian's containerd looks in /usr/lib/cni, but network add-ons install to /opt/cni/bin.
  [ -e /usr/lib/cni/loopback ] && has_cni || edits="$edits; /bin_dir/ s|/usr/lib/cni|/opt/cni/bin|"
  after=$(echo "$after" | sed "$edits")

  ## Keep the original `imports`, which may span several lines. The file now also holds what the
  ## imported files have, which may be passwords.
  [ "$after" = "$before" ] || { sed -n '/^imports *=/ { :a; /]/ !{ N; ba; }; p; }' $work/last; echo "$after"; } | put $config 600
  ## if proxy
  printf '[Service]\nEnvironment="HTTP_PROXY=%s" "HTTPS_PROXY=%s" "NO_PROXY=%s"' "$proxy" "$proxy" "$direct" |
    sed 's/%/%%/g' | put /etc/systemd/system/containerd.service.d/muster.conf
  ## end
}

has_cri() { ctr plugins ls | grep -q 'grpc.v1  *cri .* ok *$'; }

## Succeeds if containerd runs with its present files, which an interrupted run may have changed.
is_up_to_date() {
  ! grep -qs containerd $work/changed &&
    [ -z "$(find /etc/containerd /etc/systemd/system/containerd* -type f -newer /run/containerd/containerd.sock)" ] &&
    has_cri
}

## Configures containerd. If it refuses the new configuration, the old one is restored.
set_up_containerd() {
  cp -p $config $work/last 2>/dev/null || : >$work/last
  containerd_files
  ## This also makes systemd read the drop-in.
  systemctl enable containerd
  is_up_to_date && return
  systemctl restart containerd && has_cri && containerd config dump | grep -q "SystemdCgroup = $systemd_cgroup" && return

  journalctl -u containerd -n 300 -o cat | grep -E 'failed to load plugin.*cri|^containerd:' | tail -n 1
  cp -p $work/last $config
  systemctl restart containerd || :
  fail "containerd refused the new settings, so its old ones are back"
}
## end
