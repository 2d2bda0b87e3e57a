# shellcheck shell=bash
# Debian packages: installed on the machine, or only unpacked.

can_install_packages() {
  have apt-get && { ((EUID == 0)) || have sudo; }
}

install_packages() {
  can_install_packages || die "please install these, or your system's equivalents: $*"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  say "installing packages: $*"
  # One broken third-party source fails the update, though the rest is usable.
  "${apt[@]}" update >&2 || true
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# need_commands COMMAND:PACKAGE...
need_commands() {
  local pair missing=()
  for pair; do
    have "${pair%:*}" || missing+=("${pair#*:}")
  done
  ((${#missing[@]} == 0)) || install_packages "${missing[@]}"
}

# Prints the Debian mirror in apt's sources, or nothing on any other system.
debian_mirror() {
  local codename
  have apt-get && grep -qsx 'ID=debian' /etc/os-release || return 0
  codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
  # shellcheck disable=SC2016 # apt expands these fields
  apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
    awk -v codename="$codename" '
      ($1 == codename || $1 == "stable") && $2 == "main" && !found++ { print $3 }'
}

# unpack_from_trixie PACKAGE PROGRAM DIRECTORY: copies one program out of a package, so that no
# service starts. Fails where there is no Debian mirror or the program does not run here.
unpack_from_trixie() {
  local package=$1 program=$2 directory=$3 work=$SCRATCH/trixie mirror
  mirror=$(debian_mirror)
  [[ $mirror ]] || return 1
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/none"
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)"
    -o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false)
  if [[ ! -d $work ]]; then
    mkdir -p "$work"/{none,lists/partial,cache}
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$work/sources.list"
    # The machine's hooks would act on the machine's own lists.
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$work/apt.conf"
    "${apt[@]}" -c "$work/apt.conf" update || return
  fi
  (cd "$work" && "${apt[@]}" download "$package") &&
    dpkg-deb -x "$work/$package"_*.deb "$work/$package" &&
    cp "$work/$package/$program" "$directory/" &&
    "$directory/${program##*/}" --version >/dev/null
}
