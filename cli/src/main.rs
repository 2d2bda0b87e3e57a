//! `muster`: the command line, and the services behind it.

mod broker;
mod client;
mod commands;
mod deployment;
mod display;
mod error;
mod flags;
mod input;
mod jwt;
#[cfg(test)]
mod manual;
mod prompt;
mod service;
mod state;

use clap::Parser;

use crate::commands::Command;
use crate::flags::Common;

/// Brings machines into Kubernetes clusters and keeps watch over them.
///
/// With no --nats, a command runs its own broker, coordinator and agent.
#[derive(Parser)]
#[command(name = "muster", version, after_help = error::EXIT_STATUSES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[tokio::main]
async fn main() {
    let Cli { command, common } = Cli::parse();
    choose_tls_provider();
    allow_many_connections();
    display::start_logging(command.is_service(), common.log_format);
    let status = command
        .run(&common)
        .await
        .unwrap_or_else(|error| error.report(common.output));
    // Exits here, since returning would wait for any name look-up that is still blocked.
    std::process::exit(status as i32)
}

/// An agent keeps a connection to each kubelet, and the usual soft limit is 1,024 files.
fn allow_many_connections() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = current.map(|current| current.max(maximum.unwrap_or(u64::MAX).min(1 << 16)));
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: wanted,
            maximum,
        },
    );
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds anywhere with only a C compiler"
)]
fn choose_tls_provider() {
    // It fails only if a provider is there already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
