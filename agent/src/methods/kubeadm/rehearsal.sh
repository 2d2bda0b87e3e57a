# shellcheck shell=sh disable=SC2154
# Runs kubeadm's own checks of the host, and stops it before it looks for the cluster.
# Inputs: name, the Node's; socket, the CRI endpoint; ignored, names of checks;
# flags, the kubelet's, separated by spaces.

# The server and the token are only there to make the command valid.
timeout 40 kubeadm --v=1 join phase preflight 127.0.0.1:1 --node-name="$name" \
  --token=aaaaaa.aaaaaaaaaaaaaaaa --discovery-token-unsafe-skip-ca-verification \
  ${socket:+"--cri-socket=$socket"} ${ignored:+"--ignore-preflight-errors=$ignored"} 2>&1 |
  sed -n -e 's/^[[:space:]]*\[ERROR \([^]]*\)\]/error=\1/p' -e '/Discovering cluster-info/q'

# The kubelet parses all of its flags before it prints its version.
set -f
# shellcheck disable=SC2086
if ! output=$(kubelet $flags --version 2>&1); then
  say service_error "$(printf '%s\n' "$output" | grep -i -m 1 flag | sed 's/.*err=//')"
fi
