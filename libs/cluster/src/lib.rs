//! Kubernetes access: kubeconfigs, Nodes, CSRs, drains, kubelets' stats, kubeadm's bootstrap tokens and KubeEdge's cloud side.

mod access;
pub mod bootstrap;
pub mod certificate;
pub mod cloudcore;
pub mod csr;
pub mod drain;
mod error;
pub mod kubeconfig;
pub mod kubelet;
pub mod kurl;
pub mod mirror;
pub mod nodes;
pub mod pods;
mod quantity;
mod secrets;
pub mod survey;

pub use access::{Cluster, Source};
pub use error::Error;
