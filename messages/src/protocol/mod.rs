//! The messages between the coordinator and agents. They are encoded with [`wire`](crate::wire).
//!
//! | Module | From | To |
//! |---|---|---|
//! | [`task`] | The coordinator | Any agent, through its queue |
//! | [`call`] | Any agent | The coordinator |
//! | [`cluster_op`] | The agent that has claimed a task | The cluster agent |
//! | [`exec`] | The coordinator | The agent that runs a user's command, and back |
//! | [`query`] | The coordinator | The cluster agent, outside any job |
//! | [`relay`] | A user | A site's agent, and back |
//! | [`self_update`] | The holder of the root key | An agent, through a job |
//! | [`site_stats`] | A site's agent | The cluster agent, through the coordinator |

pub mod call;
pub mod cluster_op;
pub mod exec;
mod heartbeat;
pub mod permission;
pub mod query;
pub mod refusal;
pub mod relay;
pub mod sealed;
pub mod self_update;
pub mod site_stats;
pub mod subject;
pub mod task;
pub mod watch;
