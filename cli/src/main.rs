//! `muster`: the command line, and the services behind it.
//!
//! Each module imports only from those below it in this table.
//!
//! | Module | Purpose |
//! |---|---|
//! | [`commands`] | One file per command |
//! | [`run`] | Submits a job of any kind and follows it, on a service or embedded |
//! | [`service`] | Connects to the service at `--nats`, or starts an embedded one |
//! | [`flags`] | Flags that several commands share |
//! | [`input`], [`prompt`], [`state`], [`process`] | Files, questions, and the local machine |
//! | [`error`] | Errors and exit statuses |
//! | [`display`] | Everything that is printed |

mod commands;
mod display;
mod error;
mod flags;
mod input;
#[cfg(test)]
mod manual;
mod process;
mod prompt;
mod run;
mod service;
mod state;

use clap::Parser;

use crate::commands::Command;
use crate::flags::GlobalFlags;

/// Brings machines into Kubernetes clusters and keeps watch over them.
///
/// With no --nats, a command runs its own broker, coordinator and agent.
#[derive(Parser)]
#[command(name = "muster", version, after_help = error::EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: GlobalFlags,
}

/// The stack of each worker thread. An unoptimized build needs more than tokio's 2 MiB, since it
/// copies nested futures. Pages that are never touched cost no memory.
const WORKER_STACK_BYTES: usize = 8 << 20;

fn main() -> std::io::Result<()> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(WORKER_STACK_BYTES)
        .build()?
        .block_on(run());
    Ok(())
}

async fn run() {
    let Cli { command, global } = Cli::parse();
    install_tls_provider();
    process::raise_open_file_limit();
    display::start_logging(command.is_service(), global.log_format);

    let status = match command.run(&global).await {
        Ok(status) => status,
        Err(error) => error.report(global.output),
    };

    // Returning would make the runtime wait for any DNS lookup that is still blocked.
    std::process::exit(status as i32)
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds anywhere with only a C compiler"
)]
fn install_tls_provider() {
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
