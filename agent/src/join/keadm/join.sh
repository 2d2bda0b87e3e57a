# shellcheck shell=sh disable=SC2154
# In: arguments, as quoted words.
eval "set -- $arguments"
/usr/local/bin/keadm "$@"
