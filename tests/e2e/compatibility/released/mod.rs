//! The first release's binary, run against the current one.

mod commands;
mod mixed;
mod stored;
mod users;
