//! Compatibility with the first release: its messages, its stored values and its binary.
#![allow(
    deprecated,
    reason = "these tests use the released names, as a program written for the release does"
)]

mod damage;
mod messages;
mod released;
mod samples;
mod schema;
mod store;
