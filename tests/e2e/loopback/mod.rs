//! A real coordinator on loopback, with scripted agents. These tests need neither root nor the lab.

mod agents;
mod backup;
mod kinds;
mod large;
mod leases;
mod outages;
mod selection;
mod store;
