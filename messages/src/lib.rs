//! What Muster's parts say to each other and to users: jobs, tasks, events and subjects. No I/O.
//!
//! A user's text enters through [`value`], whose types are each checked for the place where they are used.

pub mod api;
pub mod call;
pub mod check;
pub mod clusters;
pub mod document;
pub mod event;
pub mod failure;
pub mod host;
pub mod inventory;
pub mod job;
pub mod manifest;
pub mod nodes;
pub mod permission;
pub mod refusal;
pub mod sample;
pub mod stage;
pub mod subject;
pub mod task;
pub mod ticket;
pub mod transfer;
pub mod value;
pub mod watch;
pub mod wire;
