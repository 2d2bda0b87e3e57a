//! Kubernetes access: handles on clusters, and what Muster does through them.
//!
//! A [`Cluster`] comes from a kubeconfig or a pod's service account, through a [`Connector`]. From there,
//! [`Cluster::workload`] reaches a Cluster API workload cluster, and [`Cluster::member`] a member of Karmada.
//!
//! ```no_run
#![doc = include_str!("../examples/workload.rs")]
//! ```

pub mod apply;
pub mod bootstrap;
pub mod certificate;
pub mod cloudcore;
mod compat;
pub mod cordon;
pub mod csr;
pub mod docker;
pub mod drain;
mod dynamic;
mod error;
mod handle;
pub mod kubeconfig;
pub mod kubelet;
pub mod kurl;
pub mod logs;
pub mod node_cache;
pub mod nodes;
pub mod pods;
mod quantity;
mod secrets;
mod source;
pub mod survey;

pub use compat::mirror;
pub use dynamic::Filter;
pub use error::{ConfigOrigin, Error};
pub use handle::{Cluster, Connector};
pub use source::Source;
pub use {k8s_openapi, kube};
