# shellcheck shell=sh disable=SC2154
# Reports the host's way to the cluster. What may be slow runs while the other facts are read.
# Inputs: addresses, with a line of HOST PORT for each; node_name; resolver, a file's path.

# look_up NAME: prints the first address of a name, or an address as it is.
look_up() {
  case $1 in
    *[!0-9.]*) has getent && timeout 10 getent ahosts "$1" | { read -r address _ && echo "$address"; } ;;
    *) echo "$1" ;;
  esac
}

dial() {
  if has bash; then
    # shellcheck disable=SC2016
    timeout 5 bash -c ': </dev/tcp/$0/$1' "$1" "$2"
  else
    timeout 5 nc -z "$1" "$2"
  fi
}

# Says the host, the port, and the exit status with the cause of a failure, or that the name is unknown.
say_dialed() {
  error=$(dial "$1" "$2" 2>&1 </dev/null)
  status=$?
  if [ "$status" != 0 ] && [ "${1#*:}" = "$1" ] && has getent && ! look_up "$1" >/dev/null; then
    status=unknown_name
  fi
  say dialed "$1 $2 $status ${error##*: }"
}

# find_word_after WORD TEXT: sets `word` to what follows the first such word, if there is one.
find_word_after() {
  word=
  case $2 in *" $1 "*) word=${2#*" $1 "} ;; esac
  word=${word%%[[:space:]]*}
}

# Says the host's IPv4 address on the way to a server, and the two that a kubelet chooses from.
say_own_addresses() {
  find_word_after src "$(ip -4 -o route get "$(look_up "$1")")"
  source=$word
  find_word_after dev "$(ip -4 -o route show default)"
  find_word_after inet "${word:+$(ip -4 -o address show dev "$word" scope global)}"
  default=${word%/*}

  say source_address "$source"
  say default_address "$default"
  if [ "$source" != "$default" ]; then
    say name_address "$(look_up "${node_name:-$(content /proc/sys/kernel/hostname)}")"
  fi
}

# Says the rules for incoming packets that drop everything, or are about the kubelet's port.
say_firewall() {
  {
    iptables -S
    nft list ruleset
  } | grep -E -m 20 -e '10250' -e '^-P INPUT DROP' -e '^-A INPUT -j (DROP|REJECT)' \
    -e 'hook input .*policy drop' -e '^[[:space:]]*reject with icmpx (type )?admin-prohibited' |
    say_lines firewall
}

if [ -n "$addresses" ]; then
  if has timeout && { has bash || has nc; }; then
    printf '%s\n' "$addresses" | {
      while read -r host port; do
        say_dialed "$host" "$port" &
      done
      wait
    } &
  fi
  {
    say_own_addresses "${addresses%% *}"
    say_firewall
  } 2>/dev/null &

  for file in "$resolver" /etc/resolv.conf /run/systemd/resolve/resolv.conf; do
    [ -f "$file" ] || continue
    servers=
    while read -r key server _ || [ -n "$key" ]; do
      [ "$key" != nameserver ] || servers="$servers$server "
    done <"$file"
    say resolver "$file $servers"
  done
fi
