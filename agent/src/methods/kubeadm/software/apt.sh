# shellcheck shell=sh disable=SC2086,SC2154
# Has apt verify the index, choose the packages, and simulate their installation.

# apt sees no other source, and runs none of the hooks that would update the host's own caches.
mkdir -p "$work/lists/partial" "$work/cache/archives/partial"
echo "deb [signed-by=${keyring:-$work/key.asc}] file:$work/repository ./" >"$work/kubernetes.list"
printf '#clear %s;\n' APT::Update::Pre-Invoke APT::Update::Post-Invoke APT::Update::Post-Invoke-Success \
  AptCli::Hooks >"$work/apt.conf"
options="-q -c $work/apt.conf -o Dir::Etc::SourceList=$work/kubernetes.list -o Dir::Etc::SourceParts=-"
options="$options -o Dir::State::Lists=$work/lists -o Dir::Cache=$work/cache -o Dir::Log=$work"
options="$options -o Acquire::AllowInsecureRepositories=false -o Acquire::Languages=none"
chmod 755 "$work"

if ! apt-get $options update >"$work/output" 2>&1; then
  ! grep -q 'EXPKEYSIG\|Expired' "$work/output" || give_up expired
  give_up unverified
fi

chosen=
for package in $wanted; do
  name=${package%%=*}
  version=$(apt-cache $options madison "$name" | awk -v start="${package#*=}-" 'index($3, start) == 1 { print $3; exit }')
  [ -n "$version" ] || { say missing "$package" && exit 0; }
  chosen="$chosen $name=$version"

  say package "$name $version $(apt-cache $options show "$name=$version" | awk '
    !($1 in field) { field[$1] = $2 }
    END { printf "%s %.0f %.0f %s", field["Filename:"], field["Size:"], field["Installed-Size:"] * 1024, field["SHA256:"] }')"
done

apt-get $options install --simulate --no-install-recommends --allow-change-held-packages --allow-downgrades \
  $chosen >"$work/output" 2>&1 || give_up dependencies
awk '$1 == "Inst" || $1 == "Remv" { print $2 }' "$work/output" | say_lines changes
