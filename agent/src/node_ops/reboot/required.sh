# shellcheck shell=sh
# Says each sign that the host needs a reboot.
if [ -e /run/reboot-required ]; then
  say sentinel yes
  content /run/reboot-required.pkgs | sort -u | say_lines package
fi

# Plain Debian writes no such file. A kernel that was there at boot is one that the boot loader
# has passed over, and would pass over again.
booted=$(sed -n 's/^btime //p' /proc/stat)
find /boot -maxdepth 1 -type f -name 'vmlinu?-*' -newerct "@$booted" 2>/dev/null | say_lines kernel

# dnf also exits with 1 if it does not have this command.
if has needs-restarting; then
  answer=$(LC_ALL=C needs-restarting -r 2>&1)
elif has dnf; then
  answer=$(LC_ALL=C dnf needs-restarting -r 2>&1)
fi
case ${answer-} in *'Reboot is required'*) say tool needs-restarting ;; esac

if has zypper; then
  zypper --non-interactive needs-rebooting >/dev/null 2>&1
  [ $? != 102 ] || say tool zypper
fi
