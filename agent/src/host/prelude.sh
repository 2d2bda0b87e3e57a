# shellcheck shell=sh disable=SC2034
# Runs ahead of every script.
state=/var/lib/muster
# Backed by memory, and removed when a detached command ends.
scratch=/run/muster

has() { command -v "$1" >/dev/null 2>&1; }
# content FILE: prints the file, or nothing if it can't be read.
content() { [ ! -e "$1" ] || cat "$1" 2>/dev/null || true; }
