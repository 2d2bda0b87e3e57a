//! Whole lives of nodes on other systems than the lab's default host.

mod debian13;
mod guest;
mod life;
mod power;
