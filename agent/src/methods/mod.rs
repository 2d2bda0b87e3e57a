//! The join methods, kubeadm and keadm.

pub(crate) mod bootstrap_token;
mod cloudcore;
pub(crate) mod endpoint;
pub(crate) mod preflight;
pub(crate) mod ticket;
