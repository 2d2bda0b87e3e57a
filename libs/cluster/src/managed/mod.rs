//! Clusters that are reached through the cluster that manages them.

mod member;
mod workload;

pub(crate) use workload::CLUSTER_API_GROUP;
