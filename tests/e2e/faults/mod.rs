//! Nothing is lost or done twice, under faults and bad input.

mod bad_input;
mod chaos;
mod outage;
mod steps;
mod store;
mod witness;
