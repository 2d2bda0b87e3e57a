# shellcheck shell=sh disable=SC2154
# Asks an image's registry and containerd's mirrors of it whether any of them may have the image.
# Inputs: registry; manifest, a path below /v2/; https_proxy, http_proxy and no_proxy, containerd's.
has curl || exit 0
unset HTTPS_PROXY NO_PROXY ALL_PROXY all_proxy
export https_proxy http_proxy no_proxy

servers() {
  config=$(containerd config dump)
  for directory in $(echo "$config" | sed -n 's/^ *config_path *= *//p' | tr ":\"'" ' '); do
    cat "$directory/$registry/hosts.toml" "$directory/_default/hosts.toml"
  done
  echo "$config" | grep -F -A 1 -e "mirrors.\"$registry\"" -e "mirrors.'$registry'" -e 'mirrors."*"'
  case $registry in
    docker.io) echo https://registry-1.docker.io ;;
    localhost* | 127.*) echo "https://$registry http://$registry" ;;
    *) echo "https://$registry" ;;
  esac
}

for server in $(servers 2>/dev/null | grep -oE "https?://[^\"' ]*" | head -n 6); do
  server=${server%/}
  case $server in */v2 | */v2/*) ;; *) server=$server/v2 ;; esac

  # A registry that wants a login does not say whether it has the image.
  status=$(curl --disable -sk -m 5 --head -o /dev/null -w '%{http_code}' -H 'Accept: */*' \
    "$server/$manifest?ns=$registry")
  case $status in 2?? | 3?? | 401) exit 0 ;; esac
done
say unavailable yes
