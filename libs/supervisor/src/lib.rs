//! Runs an agent as a child process, and reverts a change that the agent does not confirm.
//!
//! The supervisor is the binary that was installed on the machine, and is never replaced over the
//! network. It knows nothing of NATS. It shares only a [`Directory`] with the agent:
//!
//! 1. The agent stores a new binary or credential there, adds a [`Trial`] to the [`State`], and exits.
//! 2. The supervisor starts the agent with the trial's [`Setup`].
//! 3. That agent calls [`State::confirm`] once it has reached the coordinator.
//! 4. If it crashes first, runs out of time, or loses power, the supervisor starts the old setup,
//!    and records a [`Revert`].
//!
//! A supervisor may be years older than its agent. So the directory's layout, the state's format and
//! the two environment variables are frozen.

mod child;
mod decide;
mod directory;
mod state;
mod supervisor;

pub use child::Launch;
pub use directory::Directory;
pub use state::{Revert, Setup, State, Trial};
pub use supervisor::Supervisor;
