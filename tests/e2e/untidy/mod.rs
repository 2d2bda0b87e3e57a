//! Joins and resets of hosts as they really are.
