//! Muster, run as a user would run it. `docs/internals/testing.md` describes the tiers of these tests.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[macro_use]
mod support;

mod access;
mod agent;
mod api;
mod client;
mod cloud_side;
mod clusters;
mod compatibility;
mod console;
mod contracts;
mod deploy;
mod docs;
mod drain;
mod edge;
mod exec;
mod faults;
mod fixes;
mod fleet;
mod imports;
mod install;
mod installation;
mod job_files;
mod keadm;
mod kubeadm;
mod leave;
mod loopback;
mod maintenance;
mod monitor;
mod node_ops;
mod preflight;
mod recovery;
mod refusals;
mod relay;
mod render;
mod replace;
mod secrets;
mod self_update;
mod services;
mod settings;
mod sites;
mod ssh;
mod stats;
mod sync;
mod systems;
mod terminal;
mod untidy;
mod usability;
