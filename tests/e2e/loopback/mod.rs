//! A real coordinator on loopback, with scripted agents. These tests need neither root nor the lab.

mod agents;
mod kinds;
mod leases;
mod selection;
mod store;
