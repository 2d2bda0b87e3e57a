# shellcheck shell=sh
say version "$(keadm version -o short 2>/dev/null)"
