//! Kubernetes access: kubeconfigs, Nodes, kubeadm's bootstrap tokens and KubeEdge's cloud side.

mod access;
pub mod bootstrap;
pub mod certificate;
pub mod cloudcore;
mod error;
pub mod nodes;

pub use access::{Cluster, Source};
pub use error::Error;
