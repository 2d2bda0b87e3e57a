//! Clusters that another cluster manages, and the jobs that span clusters: apply and logs.

mod apply;
mod docker;
mod kubeconfigs;
mod logs;
mod managed;
mod management;
