# shellcheck shell=sh disable=SC2154
# Deletes the patch's package lists and downloads.
rm -rf --one-file-system "$work"
