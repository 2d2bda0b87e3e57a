# shellcheck shell=sh disable=SC2154
# Says which flags the new kubelet does not know.
# Inputs: kubelet, a path; names, separated by spaces.
help=$(timeout 20 "$kubelet" --help 2>&1)

for name in $names; do
  case $help in *" --$name "*) continue ;; esac
  # The help leaves out hidden flags, so only the kubelet's own refusal counts.
  case $(timeout 20 "$kubelet" --help "--$name=" 2>&1) in
    *'unknown flag'*) say unknown "$name" ;;
  esac
done
