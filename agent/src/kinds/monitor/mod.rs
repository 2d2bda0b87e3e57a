//! The `Monitor` job: follows a machine until its Node is Ready.
//!
//! It has two tasks, and neither takes a claim. The cluster agent runs a [`watch()`] on the
//! machine's Node and CSRs, and the machine's site runs a [`probe()`] of its address.
//!
//! The coordinator also starts a watch for each host of a `Join` job, to tell when it has joined.

mod assessment;
mod matching;
mod probe;
mod watch;

pub(crate) use self::probe::{assisted_token, probe};
pub(crate) use self::watch::watch;
