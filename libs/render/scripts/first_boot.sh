# shellcheck shell=sh disable=SC2154
## Joins a machine on its first boot, and retries with backoff. muster-first-boot.service runs it
## as run.sh, beside the other scripts, until the file `result` exists.
##
## Inputs:
##   credential     a file that exists once the node has its credentials
##   own_config     the configuration file that this kind of join writes
##   reboot_status  the status with which prepare.sh asks for a reboot
##   may_reboot     not empty if that reboot is allowed
cd /var/lib/muster/first-boot || exit
finish() { echo "muster: $1" | tee result && sync; }
give_up() {
  finish "GAVE UP: $1. Fix that, delete $PWD/result and restart muster-first-boot."
  exit 1
}

## Makes one attempt. The file `started` means that an earlier attempt has to be cleaned up.
join() {
  ## A join that got its credentials is not undone, whatever cut it short.
  [ ! -e "$credential" ] || return 0
  [ ! -e network.sh ] || sh network.sh || return
  sh prepare.sh || return
  if [ -e started ]; then
    sh clear.sh && tar -xf kept.tar -C / || return
  else
    ## Clearing a failed join also deletes what the image or the user put in these.
    (umask 077 && tar -cf kept.tar -C / --ignore-failed-read etc/kubernetes etc/kubeedge var/lib/kubelet 2>/dev/null)
  fi
  : >started && sync && mkdir -p /run/muster && timeout 900 sh join.sh
}

## A join over SSH takes the same lock.
exec 9>>../lock && flock 9
## Refuse a machine that is a node already, unless an earlier attempt here left the evidence.
for trace in /etc/kubernetes/kubelet.conf /etc/kubeedge/config/edgecore.yaml /var/lib/rancher/*/agent "$credential"; do
  case $trace in "$own_config" | "$credential") [ ! -e started ] || continue ;; esac
  [ ! -e "$trace" ] || give_up "this machine is a node already, since it has $trace"
done
## Each word is the pause in seconds after one attempt. Tests shorten them with MUSTER_PAUSES.
for pause in ${MUSTER_PAUSES:-5 10 20 40 80 160 300 300} last; do
  status=0
  ## Close the lock for the children, so that a daemon that they start does not keep it.
  join 9>&- || status=$?
  rm -rf /run/muster
  if [ "$status" = 0 ]; then
    ## Cluster API's providers take this file as the sign of success.
    mkdir -p /run/cluster-api && echo success >/run/cluster-api/bootstrap-success.complete
    finish "the join has ended, and the Node should soon be Ready"
    rm -f join.sh kept.tar started
    exit
  elif [ "$status" = "$reboot_status" ]; then
    [ -n "$may_reboot" ] || give_up "the set-up needs a reboot"
    exec systemctl reboot
  fi
  [ "$pause" != last ] || give_up "the last try failed with status $status; see journalctl -u muster-first-boot"
  echo "muster: the set-up failed with status $status; trying again in $pause s"
  sleep "$pause"
done
