//! Each fix that a failure suggests works when it is followed.
//!
//! A test provokes a failure, takes the command or the flag from its fix, and uses it. One host
//! goes through many failures in a row. [`coverage`] lists the test for each failure code.

mod cluster;
mod coverage;
mod edge;
mod fix;
mod host;
mod jobs;
mod kubelet;
mod login;
mod membership;
mod readiness;
mod render;
mod service;
mod user;
