# shellcheck shell=bash
# Each full host's systemd gets a cgroup subtree to itself, below one that belongs to the lab.
# The lab's file `cgroups` lists that cgroup's directory in every hierarchy.

CGROUP_ROOT=/sys/fs/cgroup

has_only_cgroup_v2() { [[ $(stat -f -c %T $CGROUP_ROOT) == cgroup2fs ]]; }

# A v2 cgroup that has processes cannot enable controllers for its children, so the lab's cgroup cannot be
# inside its caller's. Where systemd owns the tree, the lab asks it for a scope.
needs_delegated_scope() { has_only_cgroup_v2 && [[ -d /run/systemd/system ]]; }

# Prints "DIRECTORY_NAME CONTROLLERS PATH" for each mounted hierarchy of a v1 or hybrid machine.
v1_hierarchies() {
  local controllers path name
  while IFS=: read -r _ controllers path; do
    name=${controllers#name=}
    [[ -e $CGROUP_ROOT/${name:=unified}/cgroup.procs ]] || continue
    echo "$name ${controllers:-v2} $path"
  done </proc/self/cgroup
}

make_cgroup() {
  local setting
  mkdir "$1"
  # A new v1 cpuset is empty and admits no process.
  [[ -e $1/tasks && -e $1/cpuset.cpus ]] || return 0
  for setting in cpuset.cpus cpuset.mems; do
    echo "$(<"$1/../$setting")" >"$1/$setting"
  done
}

enable_subtree_controllers() {
  local controller
  for controller in $(<"$1/cgroup.controllers"); do
    echo "+$controller" >"$1/cgroup.subtree_control"
  done
}

# make_lab_cgroups LAB_DIRECTORY
make_lab_cgroups() {
  local list=$1/cgroups leaf name path parent
  leaf=muster-lab-$(</proc/sys/kernel/random/uuid)
  if has_only_cgroup_v2; then
    parent=$CGROUP_ROOT
    if needs_delegated_scope; then
      parent+=$(sed -n 's/^0:://p' /proc/self/cgroup)
      mkdir "$parent/keeper"
      echo $$ >"$parent/keeper/cgroup.procs"
      enable_subtree_controllers "$parent"
    fi
    echo "$parent/$leaf" >"$list"
    make_cgroup "$parent/$leaf"
    enable_subtree_controllers "$parent/$leaf"
    return
  fi
  while read -r name _ path; do
    parent=$CGROUP_ROOT/$name${path%/}
    # A container may have its own cgroup mounted as the top.
    [[ -d $parent ]] || parent=$CGROUP_ROOT/$name
    echo "$parent/$leaf" >>"$list"
    make_cgroup "$parent/$leaf"
  done <<<"$(v1_hierarchies)"
}

# warn_of_missing_controllers LAB_DIRECTORY
warn_of_missing_controllers() {
  local controller missing=''
  has_only_cgroup_v2 || return 0
  for controller in cpu cpuset memory pids; do
    grep -qw $controller "$(<"$1/cgroups")/cgroup.controllers" || missing+=" $controller"
  done
  [[ -z $missing ]] || echo "lab: kubelets will fail: $CGROUP_ROOT/cgroup.subtree_control does not enable:$missing" >&2
}

# enter_host_cgroups HOST
enter_host_cgroups() {
  local directory
  while read -r directory; do
    make_cgroup "$directory/host-$1"
    echo $$ >"$directory/host-$1/cgroup.procs"
  done <"$MUSTER_LAB/cgroups"
}

# mount_cgroups TARGET: mounts the same hierarchies as the machine has. Call it in a new
# cgroup namespace, where they show only the host's subtree.
mount_cgroups() {
  local target=$1 name controllers alias
  if has_only_cgroup_v2; then
    mount -t cgroup2 cgroup2 "$target"
    return
  fi
  mount -t tmpfs -o mode=755 tmpfs "$target"
  while read -r name controllers _; do
    mkdir "$target/$name"
    case $controllers in
      v2) mount -t cgroup2 cgroup2 "$target/$name" ;;
      name=*) mount -t cgroup -o "none,$controllers" cgroup "$target/$name" ;;
      *) mount -t cgroup -o "$controllers" cgroup "$target/$name" ;;
    esac
    if [[ $name == *,* ]]; then
      for alias in ${name//,/ }; do ln -s "$name" "$target/$alias"; done
    fi
  done <<<"$(v1_hierarchies)"
}

# thaw_cgroups LAB_DIRECTORY [HOST]: a process in a frozen v1 cgroup outlives even SIGKILL.
thaw_cgroups() {
  local directory state
  directory=$(grep -s "^$CGROUP_ROOT/freezer/" "$1/cgroups") || return 0
  while read -r state; do
    echo THAWED 2>/dev/null >"$state" || true
  done < <(find "$directory${2:+/host-$2}" -name freezer.state 2>/dev/null)
}

# remove_cgroups LAB_DIRECTORY [HOST]: fails while a process is still in one.
remove_cgroups() {
  local directory existing=()
  [[ -e $1/cgroups ]] || return 0
  thaw_cgroups "$@"
  while read -r directory; do
    directory+=${2:+/host-$2}
    [[ ! -d $directory ]] || existing+=("$directory")
  done <"$1/cgroups"
  ((${#existing[@]} == 0)) || find "${existing[@]}" -depth -type d -delete 2>/dev/null
}

# remove_lab_remains LAB_DIRECTORY: removes the directory last, because it is the only record of the cgroups.
remove_lab_remains() {
  wait_until 10 remove_cgroups "$1" && rm -rf --one-file-system "$1"
}
