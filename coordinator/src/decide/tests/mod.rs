//! Tests of the decisions, on records in memory and with a clock that the test sets.

mod fixtures;
mod idle;
mod kinds;
mod maintenance;
mod node_lease;
mod relocation;
mod reservation;
mod schedule;
mod simulation;
mod storage;
mod transition;
mod waves;
