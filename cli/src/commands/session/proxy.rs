//! `muster proxy`: connects standard input and output to a port of a host.

use std::num::NonZeroU16;

use muster_bus::relay::Link;
use muster_messages::relay::{Item, SessionMode, Start};
use muster_ssh::Tunnel;
use tokio::signal::unix::SignalKind;

use super::destination::{DestinationFlags, Overrides};
use super::open::{End, report_on_stderr, with_session};
use super::streams::{self, Input};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, InventoryFlags, SshFlags};
use crate::process;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    destination: DestinationFlags,
    /// Port to connect to [default: the host's SSH port]
    #[arg(value_parser = parse_port)]
    port: Option<NonZeroU16>,
    #[command(flatten)]
    inventory: InventoryFlags,
}

fn parse_port(text: &str) -> std::result::Result<NonZeroU16, &'static str> {
    text.parse().map_err(|_| "use a number from 1 to 65535")
}

pub(crate) async fn run(args: &Args, global: &GlobalFlags) -> Status {
    report_on_stderr(connect(args, global).await)
}

async fn connect(args: &Args, global: &GlobalFlags) -> Result<Status> {
    if std::env::var_os(Tunnel::VARIABLE).is_some() {
        return Err(Error::bad_input(
            "the agent's own ssh_config sends this host through `muster proxy`, which is a loop; \
             start the agent with another --ssh-config",
        ));
    }

    let overrides = Overrides {
        port: args.port,
        ..Overrides::default()
    };
    let destination = args.destination.read(overrides, &args.inventory, global)?;
    // The user's ssh_config is what has started this command, so it must not be applied again.
    let embedded = global.is_embedded()?;
    let access = embedded.then(|| SshFlags::unused().to_access(None));

    let mode = SessionMode::Proxy;
    let relay = async |link: &Link, _: &_| relay(link).await;
    with_session(mode, destination, access.transpose()?, global, relay).await
}

/// Relays until both directions are closed.
async fn relay(link: &Link) -> Result<End> {
    let interrupted = process::interruption();
    let hung_up = process::next_signal(SignalKind::hangup());

    let relaying = async {
        if let Some(end) = streams::start(link, Start::default()).await {
            return Ok(end);
        }
        // ssh sends SIGHUP when it exits. Under nohup that signal may also come while ssh runs on.
        let ssh_has_exited = async {
            copy_input(link).await?;
            hung_up.await;
            Ok(End::Exit(Status::Success))
        };
        tokio::select! {
            end = streams::copy_output(link) => end,
            end = ssh_has_exited => end,
        }
    };
    tokio::select! {
        end = relaying => end,
        () = interrupted => Ok(End::Canceled(Status::Interrupted)),
    }
}

async fn copy_input(link: &Link) -> Result<()> {
    let input = Input::open()?;
    while let Some(bytes) = input.read().await? {
        link.send(Item::Data(bytes)).await;
    }
    link.send(Item::EndOfInput).await;
    Ok(())
}
