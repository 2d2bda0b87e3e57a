//! `muster ssh`: runs a shell or a command as root on a host.

use std::convert::Infallible;
use std::io::{self, IsTerminal};

use muster_agent::Access;
use muster_bus::relay::Link;
use muster_messages::api::session::GrantedSession;
use muster_messages::relay::{Item, SessionMode, Start};
use muster_messages::sealed::SealedCredential;
use muster_messages::value::{CredentialName, HostKey};
use tokio::sync::mpsc;

use super::destination::{DestinationFlags, Overrides};
use super::escape::Escape;
use super::open::{End, report_on_stderr, with_session};
use super::streams::{self, Input};
use super::terminal::{self, RawMode};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, InventoryFlags, SshFlags};
use crate::run::{preferred_key, refuse_local_only};
use crate::{display, process, prompt};

/// The longest command. Escaped for a terminal, it still fits in one argument on Linux.
const MAX_COMMAND_BYTES: usize = 8 << 10;
/// How many reads of standard input may wait for the host. Until then, the escape keys still work.
const READ_AHEAD: usize = 64;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    destination: DestinationFlags,
    /// Command line for root's shell, or a program and its exact arguments [default: a shell]
    #[arg(trailing_var_arg = true)]
    command: Vec<String>,
    /// Run in a terminal, even if standard input or output is not one
    #[arg(short, long, overrides_with = "tty")]
    tty: bool,
    /// Run without a terminal
    #[arg(short = 'T', long, overrides_with = "tty")]
    no_tty: bool,
    /// Name of an SSH credential in the agent's --ssh-credentials file
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// SSH key or SHA256 fingerprint that the host must have [default: the recorded one]
    #[arg(long, value_name = "KEY")]
    host_key: Option<HostKey>,
    #[command(flatten)]
    ssh: SshFlags,
    #[command(flatten)]
    inventory: InventoryFlags,
}

/// Who logs in to the host.
enum Login {
    /// This process, in this way.
    Embedded(Box<Access>),
    /// The site's agent, with its own credential unless this one is given.
    Site(Option<SealedCredential>),
}

pub(crate) async fn run(args: &Args, global: &GlobalFlags) -> Status {
    report_on_stderr(connect(args, global).await)
}

async fn connect(args: &Args, global: &GlobalFlags) -> Result<Status> {
    check_length(&args.command)?;
    let overrides = Overrides {
        port: None,
        user: args.ssh.user.clone(),
        credential: args.credential.clone(),
        host_key: args.host_key.clone(),
    };
    let destination = args.destination.read(overrides, &args.inventory, global)?;

    let mut embedded = None;
    let login = if global.is_embedded()? {
        let access = embedded.insert(args.ssh.to_access(None)?);
        Login::Embedded(Box::new(access.clone()))
    } else {
        refuse_local_only(args.ssh.local_only_flag())?;
        Login::Site(args.ssh.credential_to_seal()?)
    };

    let relay = async |link: &Link, granted: &GrantedSession| {
        let start = args.to_start(login, granted).await?;
        relay(link, start).await
    };
    with_session(SessionMode::Ssh, destination, embedded, global, relay).await
}

fn check_length(command: &[String]) -> Result<()> {
    if command.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_COMMAND_BYTES {
        return Ok(());
    }
    Err(Error::bad_input(format!(
        "the command is longer than {MAX_COMMAND_BYTES} bytes; put it in a file, and run \
         `muster ssh NODE -- sh < FILE`"
    )))
}

impl Args {
    /// Returns what the agent is to run, after any questions about the login.
    async fn to_start(&self, login: Login, granted: &GrantedSession) -> Result<Start> {
        let mut start = Start::default();
        start.command.clone_from(&self.command);
        start.accept_new_host_key = self.ssh.accept_new_host_keys;

        let host = &granted.host;
        match login {
            Login::Embedded(access) => {
                prompt::prepare_logins(&access, std::slice::from_ref(host)).await?;
            }
            Login::Site(credential) => {
                let seal = |credential| muster_bus::seal(&granted.site_key, &credential);
                start.sealed_credential = credential.map(seal).transpose()?;
                if let (None, Some(known_hosts)) = (&host.host_key, self.ssh.known_hosts()?) {
                    start.host_key = preferred_key(&known_hosts, host)?;
                }
            }
        }

        if self.wants_terminal() {
            start.terminal = Some((terminal::name(), terminal::size()));
            start.erase_key = terminal::erase_key();
        }
        Ok(start)
    }

    /// A command with a redirected stream gets no terminal, which would alter and merge its output.
    fn wants_terminal(&self) -> bool {
        let shows_output = io::stdout().is_terminal() && io::stderr().is_terminal();
        let is_interactive = io::stdin().is_terminal() && (self.command.is_empty() || shows_output);
        self.tty || (is_interactive && !self.no_tty)
    }
}

/// Relays until the program exits.
async fn relay(link: &Link, start: Start) -> Result<End> {
    let interrupted = process::interruption();
    let is_interactive = start.terminal.is_some() && io::stdin().is_terminal();

    let relaying = async {
        if let Some(end) = streams::start(link, start).await {
            return Ok(end);
        }
        if is_interactive {
            return relay_terminal(link).await;
        }
        tokio::select! {
            end = streams::copy_output(link) => end,
            end = copy_input(link, None) => end,
        }
    };
    tokio::select! {
        end = relaying => end,
        () = interrupted => Ok(End::Canceled(Status::Interrupted)),
    }
}

/// Relays with the terminal in raw mode, and restores the terminal however that ends.
async fn relay_terminal(link: &Link) -> Result<End> {
    let killed = terminal::fatal_signal();
    let _raw_mode = RawMode::enter()?;

    tokio::select! {
        end = streams::copy_output(link) => end,
        end = copy_input(link, Some(Escape::default())) => end,
        never = terminal::follow_size(link) => match never {},
        () = killed => Ok(End::Canceled(Status::Interrupted)),
    }
}

/// Sends standard input to the host. It returns only if the user types the escape keys.
async fn copy_input(link: &Link, mut escape: Option<Escape>) -> Result<End> {
    let (queue, queued) = mpsc::channel(READ_AHEAD);
    let read = async {
        let input = Input::open()?;
        while let Some(mut bytes) = input.read().await? {
            if let Some(escape) = &mut escape {
                let Some(typed) = escape.filter(&bytes) else {
                    display::note("\r\nthe session was closed\r");
                    return Ok(End::Canceled(Status::Interrupted));
                };
                bytes = typed;
            }
            let _ = queue.send(Item::Data(bytes)).await;
        }
        let _ = queue.send(Item::EndOfInput).await;
        std::future::pending().await
    };

    tokio::select! {
        end = read => end,
        never = send_all(queued, link) => match never {},
    }
}

async fn send_all(mut items: mpsc::Receiver<Item>, link: &Link) -> Infallible {
    while let Some(item) = items.recv().await {
        link.send(item).await;
    }
    std::future::pending().await
}
