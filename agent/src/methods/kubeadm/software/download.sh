# shellcheck shell=sh
# download URL FILE: downloads from the host's own mirror. apt's helper knows its proxies, CAs and passwords.
download() {
  rm -f "$2"
  if [ -x /usr/lib/apt/apt-helper ]; then
    /usr/lib/apt/apt-helper -q -o APT::Sandbox::User=root -o Acquire::Retries=1 download-file "$1" "$2"
  else
    curl -gfsSL --connect-timeout 20 --speed-time 60 --speed-limit 100 -o "$2" "$1"
  fi
}
