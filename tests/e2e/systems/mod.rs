//! Whole lives of nodes on other systems than the lab's default host.
