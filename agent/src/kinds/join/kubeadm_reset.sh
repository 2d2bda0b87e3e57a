# shellcheck shell=sh disable=SC2154
# In: command, the reset; socket, which may be empty.
$command ${socket:+"--cri-socket=$socket"}
