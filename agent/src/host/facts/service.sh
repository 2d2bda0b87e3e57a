# shellcheck shell=sh disable=SC2154
# Reports how systemd starts the kubelet, and defines the same for runtime.sh.

# say_service NAME: says its state, its command, and its variables about proxies and the kubelet.
say_service() {
  # Only a join, which has addresses to try, needs these.
  [ -n "$addresses" ] || return 0
  : "${manager_environment=$(systemctl show-environment 2>/dev/null)}"
  properties=$(systemctl show "$1" \
    --property=LoadState,UnitFileState,ExecStart,Environment,EnvironmentFiles 2>/dev/null)
  files=$(printf '%s\n' "$properties" | sed -n 's/^EnvironmentFiles\{0,1\}=\([^ ]*\).*/\1/p')

  # A later value of a variable replaces an earlier one.
  {
    printf '%s\n' "$properties" "$manager_environment"
    printf '%s\n' "$properties" | sed -n 's/^Environment=//p' | xargs printf '%s\n'
    for file in $files; do content "$file" && echo; done
  } 2>/dev/null |
    sed -En "s/^(LoadState|UnitFileState|ExecStart|KUBELET_[A-Z_]*|HTTPS?_PROXY|https?_proxy|NO_PROXY|no_proxy)=/service=$1 &/p"
}

if has kubelet; then
  say_service kubelet
fi
