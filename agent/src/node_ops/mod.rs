//! The steps that jobs on joined nodes share. A kind of job calls these and adds its own.
//!
//! | Step | Where it runs | Module |
//! |---|---|---|
//! | Read the Node, and log in to its host | Site agent | [`connect`] |
//! | Follow a host to a new address | Site agent | [`relocate`] |
//! | Prove that the host is that Node | Site agent | [`identity`] |
//! | Drain and uncordon | Site agent | [`drain`] |
//! | Reboot | Site agent | [`reboot`] |
//! | All of these around a change, and its verification | Site agent | [`maintenance`] |
//! | Read, drain, uncordon and delete the Node for a site | Cluster agent | [`cluster`] |
//!
//! Every step is safe to repeat, since any attempt may follow any other.

pub(crate) mod cluster;
pub(crate) mod connect;
pub(crate) mod drain;
pub(crate) mod identity;
pub(crate) mod maintenance;
pub(crate) mod reboot;
pub(crate) mod relocate;
