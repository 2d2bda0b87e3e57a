//! Drains, and the end of a leave.
