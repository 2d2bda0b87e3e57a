# shellcheck shell=sh disable=SC2154
# Tries to reach the API server through the kubelet's proxy.
# Inputs: server, as HOST:PORT; https_proxy.
has curl || exit 0

# In the environment, a proxy's password is in no process's arguments.
export https_proxy
if error=$(curl --disable -sSk -m 8 -o /dev/null --noproxy '' "https://$server/" 2>&1); then
  say reached yes
else
  say error "$error"
fi
