# shellcheck shell=bash
# Tools that build Linux binaries for old systems and other CPUs, and run them in the tests.

# Zig is the C compiler and the linker. It has the symbols of every glibc, for every CPU.
CROSS_PACKAGES=('cargo-zigbuild>=0.24,<0.25' 'ziglang>=0.15,<0.16')
ARM64=aarch64-unknown-linux-gnu
# The newest Rust for which conda-forge has the standard library of arm64.
CONDA_RUST_VERSION=1.94

set_up_cross() {
  build_once zig "${CROSS_PACKAGES[*]} $(python3 --version)" build_zig
  publish "$PART" "$CACHE/zig"
}

build_zig() { make_venv "$1" "${CROSS_PACKAGES[@]}"; }

set_up_arm64() {
  set_up_cross
  need_commands qemu-aarch64:qemu-user
  [[ -d /usr/aarch64-linux-gnu/lib ]] || install_packages libc6-arm64-cross

  if [[ -d $(rustc --print target-libdir --target "$ARM64") ]]; then return; fi
  if [[ ! -e $CACHE/rust-$ARM64 ]] && have rustup && rustup target add "$ARM64" &>/dev/null; then return; fi
  build_once arm64-rust "$CONDA_RUST_VERSION" build_arm64_rust
  publish "$PART/rust" "$CACHE/rust-$ARM64"
}

build_arm64_rust() {
  have micromamba || die "please add the Rust target $ARM64, or install micromamba"
  install_from_conda "$1/rust" rust="$CONDA_RUST_VERSION" rust-std-"$ARM64"="$CONDA_RUST_VERSION"
}
