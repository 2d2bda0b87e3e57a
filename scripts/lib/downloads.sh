# shellcheck shell=bash
# Downloads from conda-forge, and from upstream releases on machines without Debian's or conda-forge's builds.

# install_from_conda PREFIX PACKAGE...: fails if the machine has no micromamba.
install_from_conda() {
  have micromamba && micromamba create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# Prints this machine's OS and architecture as Go names them, such as linux-amd64.
go_platform() {
  local cpu
  case $(uname -m) in
    x86_64) cpu=amd64 ;;
    aarch64 | arm64) cpu=arm64 ;;
    *) die "no release is known for $(uname -m)" ;;
  esac
  echo "$(uname -s | tr '[:upper:]' '[:lower:]')-$cpu"
}

# download_verified URL CHECKSUMS_URL FILE
# CHECKSUMS_URL serves either a single SHA-256 hash, or lines with a hash and a file name.
download_verified() {
  local url=$1 checksums=$2 file=$3 expected
  local curl=(curl --proto '=https' --fail --silent --show-error --location --retry 3)
  expected=$("${curl[@]}" "$checksums" | awk -v name="${url##*/}" '
    { listed = $2; sub(/^.*[*\/]/, "", listed) }
    NF == 1 || listed == name { print $1 }')
  "${curl[@]}" --output "$file" "$url"
  [[ $(sha256 <"$file") == "$expected" ]] || die "$url does not match $checksums"
}

# unpack_from_github REPOSITORY TAG PROGRAM DIRECTORY
unpack_from_github() {
  local base=https://github.com/$1/releases/download/$2 program=$3 directory=$4 name
  name=$program-$2-$(go_platform)
  download_verified "$base/$name.tar.gz" "$base/SHA256SUMS" "$SCRATCH/$name.tar.gz"
  tar -C "$SCRATCH" -xzf "$SCRATCH/$name.tar.gz"
  install -m 755 "$SCRATCH/$name/$program" "$directory/"
}
