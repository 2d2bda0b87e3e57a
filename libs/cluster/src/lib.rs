//! Access to Kubernetes: handles on clusters, and the operations that Muster runs through them.
//!
//! A [`Connector`] makes a [`Cluster`] from a kubeconfig or a pod's service account. From there,
//! [`Cluster::workload`] reaches a Cluster API workload cluster, and [`Cluster::member`] a member
//! of Karmada. Each module adds the methods for its topic to [`Cluster`].
//!
//! ```no_run
#![doc = include_str!("../examples/workload.rs")]
//! ```

pub mod admission;
pub mod apply;
pub mod bootstrap;
pub mod certificate;
pub mod cloudcore;
mod collector;
mod compat;
pub mod cordon;
pub mod csr;
pub mod docker;
pub mod drain;
mod dynamic;
mod error;
mod handle;
mod json;
pub mod kubeconfig;
pub mod kubelet;
pub mod kurl;
mod labels;
pub mod logs;
mod managed;
pub mod node_cache;
pub mod node_edit;
pub mod nodes;
pub mod pods;
mod quantity;
mod request;
mod secrets;
mod source;
pub mod survey;
mod text;
mod tls;
pub mod worker;

pub use compat::mirror;
pub use dynamic::Filter;
pub use error::{ConfigOrigin, Error};
pub use handle::{Cluster, Connector};
pub use muster_proxy::uses_proxy;
pub use source::Source;
pub use {k8s_openapi, kube};
