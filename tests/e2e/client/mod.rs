//! The CLI as a client: what it sends, what it makes of replies, and how it reads files.
//!
//! None of these tests needs the lab.

mod encodings;
mod host_records;
mod newer_coordinator;
mod scripted_coordinator;
mod ssh_flags;
mod waiting;
