# shellcheck shell=sh disable=SC2154
# Reports the kubelet's version and settings, and each place that gives it flags.
# Inputs: kubelet and config, which are paths.
say installed "$("$kubelet" --version 2>/dev/null | cut -d' ' -f2)"
content "$config" | say_lines config

properties=$(systemctl show kubelet --property=MainPID,ExecStart,Environment,EnvironmentFiles)
property() { printf '%s\n' "$properties" | sed -n "s/^$1=//p"; }

property EnvironmentFiles | while read -r file _; do
  content "$file" | sed -n 's/^ *KUBELET_[A-Z_]*=//p' | while IFS= read -r flags; do
    say file_flags "$file $flags"
  done
done
property Environment | xargs printf '%s\n' 2>/dev/null | sed -n 's/^KUBELET_[A-Z_]*=//p' | say_lines unit_flags
property ExecStart | sed 's/.* argv\[\]=//; s/ ; ignore_errors=.*//' | say_lines unit_command
tr '\0\n' '  ' 2>/dev/null <"/proc/$(property MainPID)/cmdline" | say_lines running_command
