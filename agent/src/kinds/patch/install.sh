# shellcheck shell=sh disable=SC2154,SC2034
# Installs the updates, as a detached command. It is safe to repeat after a power cut.
# Input: id, of the run's first installation, in whose directory the old versions are kept.
record=$state/tasks/$id
open_work || exit

was_interrupted=yes
if [ ! -e "$record/packages" ]; then
  was_interrupted=
  for unit in containerd crio cri-docker docker; do
    ! systemctl --quiet is-active $unit || echo $unit
  done >"$record/runtimes"
  "${manager}_installed" | sort >"$record/packages.new"
  sync "$record/runtimes" "$record/packages.new" &&
    mv "$record/packages.new" "$record/packages" &&
    sync "$record" || exit
fi

# With no lists, apt would find nothing to do, and succeed.
if [ ! -e "$work/downloaded" ]; then
  "${manager}_refresh" && "${manager}_download" || exit
fi
"${manager}_install" || exit

# The Node stays Ready for a while after its runtime has stopped, so that would not show in time.
while read -r unit; do
  tries=30
  until systemctl --quiet is-active "$unit"; do
    if [ $((tries -= 1)) = 0 ]; then
      journalctl --unit "$unit" --lines 10 --output cat --no-pager
      echo "error: $unit does not run after the update"
      exit 1
    fi
    sleep 1
  done
done <"$record/runtimes"
