# shellcheck shell=sh disable=SC2154
# Reports each container runtime as NAME SOCKET CGROUP_DRIVER, and the CNI configuration.
# Input: socket, which is empty unless the job names the runtime's.

docker_driver() { timeout 10 docker info --format '{{.CgroupDriver}}' 2>/dev/null; }

if [ -S /run/crio/crio.sock ]; then
  driver=systemd
  crio config 2>/dev/null | grep -q '^ *cgroup_manager *= *"cgroupfs"' && driver=cgroupfs
  say runtime "crio /run/crio/crio.sock $driver"
  say_service crio
fi

if [ -S /run/cri-dockerd.sock ]; then
  say runtime "cri-dockerd /run/cri-dockerd.sock $(docker_driver)"
  say_service cri-docker
fi

containerd_socket=/run/containerd/containerd.sock
containerd_config=
if [ -S "$containerd_socket" ]; then
  containerd_config=$(containerd config dump 2>/dev/null)
  driver=cgroupfs
  echo "$containerd_config" | grep -Eq '^ *(SystemdCgroup|systemd_cgroup) *= *true' &&
    driver=systemd
  say runtime "containerd $containerd_socket $driver"
  say_service containerd
  say version "containerd $(containerd --version 2>/dev/null | cut -d' ' -f3)"

  # containerd_value KEY: prints the first value that containerd's configuration has for a key.
  containerd_value() { echo "$containerd_config" | sed -En "s/^ *$1 *= *[\"'](.*)[\"']/\1/p" | head -n 1; }

  # containerd's own directory may be on its service's PATH only.
  oci_runtime=$(containerd_value BinaryName)
  if [ -n "$containerd_config" ] && ! PATH=$PATH:/opt/containerd/bin command -v "${oci_runtime:-runc}" >/dev/null &&
    [ "$(containerd_value default_runtime_name)" = runc ]; then
    say containerd_lacks "${oci_runtime:-runc}"
  fi

  # It was sandbox_image before containerd 2.
  image=$(containerd_value 'sandbox_image')
  image=${image:-$(containerd_value sandbox)}
  if [ -n "$addresses" ] && [ -n "$image" ] &&
    found=$(timeout 10 ctr -n k8s.io images ls -q 2>/dev/null) && ! echo "$found" | grep -qF -- "$image"; then
    say missing_sandbox_image "$image"
  fi

  if [ -n "$(find /etc/containerd -name '*.toml' -newer "$containerd_socket" 2>/dev/null)" ]; then
    say containerd_stale yes
  fi

  if has ctr; then
    if plugins=$(timeout 10 ctr --connect-timeout 5s plugins ls 2>&1); then
      cri_status=$(echo "$plugins" | awk '$1 ~ /grpc/ && $2 == "cri" { print $NF }')
      say containerd_cri "${cri_status:-disabled}"
    else
      say containerd_cri unresponsive
    fi
  fi
fi

if [ -S /var/run/docker.sock ]; then
  say runtime "docker /var/run/docker.sock $(docker_driver)"
fi
if [ -S "$socket" ]; then
  say given_socket yes
fi

# A host with both CRI-O and containerd uses CRI-O, unless the job says otherwise.
if [ -S /run/crio/crio.sock ] && [ "${socket##*/}" != containerd.sock ]; then
  containerd_config=
fi

# containerd_paths KEY: prints the path or paths that containerd's configuration has for a key.
containerd_paths() {
  echo "$containerd_config" | sed -n "s/^ *$1 *= *//p" | tr -d "\"'[]" | tr ',' ' '
}

# A runtime uses the first CNI configuration by name.
config_directory=${containerd_config:+$(containerd_paths conf_dir | head -n 1)}
for file in "${config_directory:-/etc/cni/net.d}"/*; do
  case $file in
    *.conf | *.conflist | *.json)
      say cni_file "$file"
      content "$file" | say_lines cni_config
      break
      ;;
  esac
done

plugin_directories=${containerd_config:+$(containerd_paths 'bin_dirs\{0,1\}' | xargs)}
for directory in ${plugin_directories:-/opt/cni/bin /usr/libexec/cni /usr/lib/cni}; do
  say cni_directory "$directory"
  [ -d "$directory" ] || continue
  find_mount "$directory"
  case $mount in *,noexec*) say no_exec "$directory" ;; esac
  for file in "$directory"/*; do
    [ -x "$file" ] && say cni_plugin "${file##*/}"
  done
done
