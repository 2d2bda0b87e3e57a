//! The user's terminal: its raw mode, its name and its size.

use std::convert::Infallible;
use std::io;

use muster_bus::relay::Link;
use muster_messages::relay::{Item, TerminalSize};
use rustix::termios::{
    OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetwinsize, tcsetattr,
};
use tokio::signal::unix::SignalKind;

use crate::error::{Error, Result};
use crate::process::next_signal;

const DEFAULT_SIZE: TerminalSize = TerminalSize {
    columns: 80,
    rows: 24,
};

/// Passes every key to the host unchanged, until it is dropped.
pub(super) struct RawMode {
    original: Termios,
}

impl RawMode {
    pub(super) fn enter() -> Result<Self> {
        let failed = |error| Error::bad_input(format!("could not set up the terminal: {error}"));

        let original = tcgetattr(io::stdin()).map_err(failed)?;
        let mut raw = original.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw).map_err(failed)?;
        Ok(Self { original })
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // It fails only if the terminal has gone.
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.original);
    }
}

/// Resolves on SIGHUP or SIGQUIT, which would otherwise leave the terminal in raw mode.
pub(super) fn fatal_signal() -> impl Future<Output = ()> {
    let hangup = next_signal(SignalKind::hangup());
    let quit = next_signal(SignalKind::quit());
    async {
        tokio::select! {
            () = hangup => {}
            () = quit => {}
        }
    }
}

/// Returns the terminal's type.
pub(super) fn name() -> String {
    std::env::var("TERM").unwrap_or_else(|_| "dumb".to_owned())
}

/// Returns the character that erases the one before it, if there is a terminal.
pub(super) fn erase_key() -> Option<u8> {
    let settings = tcgetattr(io::stdin()).ok()?;
    Some(settings.special_codes[SpecialCodeIndex::VERASE])
}

/// Returns the terminal's size, or a usual one if there is no terminal.
pub(super) fn size() -> TerminalSize {
    tcgetwinsize(io::stdin()).map_or(DEFAULT_SIZE, |size| TerminalSize {
        columns: size.ws_col,
        rows: size.ws_row,
    })
}

/// Tells the host the terminal's size, now and whenever it changes.
pub(super) async fn follow_size(link: &Link) -> Infallible {
    loop {
        let changed = next_signal(SignalKind::window_change());
        link.send(Item::Resize(size())).await;
        changed.await;
    }
}
