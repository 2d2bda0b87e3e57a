//! What Muster promises about other programs, compared with those programs.

mod apply;
mod certificates;
mod network_add_ons;
mod proxies;
mod recipe;
