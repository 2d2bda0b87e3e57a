//! Jobs that take nodes out of service, and the windows of all jobs.

mod cluster;
mod cordons;
mod permits;
mod simulation;
mod windows;
