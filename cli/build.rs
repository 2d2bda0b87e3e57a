//! Links the functions that a node agent runs side by side, in a release for Linux.
//!
//! Linux maps a program's file in blocks of 64 kB or more. Scattered through the program, those functions bring most of
//! it into memory. `scripts/order-code` lists them; one that is missing from the list only costs its block.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const FUNCTIONS: &str = include_str!("node-agent-functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if setting("PROFILE") != "release" || setting("CARGO_CFG_TARGET_OS") != "linux" {
        return Ok(());
    }
    let folder = PathBuf::from(setting("OUT_DIR"));
    let script = folder.join("order.ld");
    fs::write(&script, linker_script())?;
    let argument = format!("-T{}", script.display());
    if linker_accepts(&argument, &folder)? {
        println!("cargo::rustc-link-arg-bins={argument}");
    } else {
        println!(
            "cargo::warning=this linker can't order code, so a node agent takes more memory; lld and GNU ld can"
        );
    }
    Ok(())
}

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn linker_script() -> String {
    let sections = |start| format!(".text.{start}* .text.unlikely.{start}*\n");
    let listed: String = FUNCTIONS
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(sections)
        .collect();
    // ring picks its routines by the CPU, so a profile shows only some of those that are needed.
    format!(
        "SECTIONS {{ .text.node_agent : {{ *libring-*:*(.text .text.*) *({listed}) }} }} INSERT AFTER .text;\n"
    )
}

/// Links an empty program as Cargo will link this one. gold and mold have no `INSERT`.
fn linker_accepts(argument: &str, folder: &Path) -> io::Result<bool> {
    fs::write(folder.join("empty.rs"), "fn main() {}")?;
    let mut rustc = Command::new(setting("RUSTC"));
    rustc
        .arg(folder.join("empty.rs"))
        .arg("--out-dir")
        .arg(folder)
        .args(["--target", &setting("TARGET")]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(
        setting("CARGO_ENCODED_RUSTFLAGS")
            .split('\x1f')
            .filter(|flag| !flag.is_empty()),
    );
    Ok(rustc
        .arg(format!("-Clink-arg={argument}"))
        .output()?
        .status
        .success())
}
