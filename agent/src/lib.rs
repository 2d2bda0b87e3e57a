//! Muster's agent: pulls tasks from NATS and runs them on hosts and clusters.
//!
//! # Roles
//!
//! An [`Agent`] has one or both of two roles, which talk to each other over NATS whether or not
//! they share a process:
//!
//! - The **site** role holds SSH credentials and works on hosts.
//! - The **cluster** role holds a kubeconfig. An agent with this role is "the cluster agent".
//!
//! A [`NodeRole`] runs by itself on a node, and only reads that node's kubelet.
//!
//! # Layout
//!
//! A module imports only from the modules below it in this table, and no kind imports another.
//!
//! | Module | Contents |
//! |---|---|
//! | `agent` | Starts and stops the roles |
//! | `dispatch` | Which procedure runs each kind of task, in each role |
//! | `handlers` | The cluster agent's answers to sites and to coordinators |
//! | `sessions` | The site's end of `muster ssh` and `muster proxy` |
//! | `kinds` | One directory for each kind of job |
//! | `duties` | Work outside any job: node stats, and approving kubelets' CSRs |
//! | `node_ops` | Operations on a joined node that kinds share |
//! | `methods` | The join methods, kubeadm and keadm |
//! | `roles` | What a procedure gets to work with: `Site` or `ClusterContext` |
//! | `artifacts` | Downloads and caches Kubernetes, keadm and image archives |
//! | `kubelet` | Reads kubelets' stats |
//! | `host` | Runs scripts on a host over SSH |
//! | `self_update` | The steps with which the agent replaces its own binary or credentials |
//! | `runtime` | Pulls tasks, holds claims, and calls the coordinator and the cluster agent |
//! | `version` | Compares release numbers |
//!
//! # Where to find
//!
//! | What | Where |
//! |---|---|
//! | User-data is built | `kinds/render/userdata.rs` |
//! | A join's bootstrap token is minted and deleted | `methods/bootstrap_token.rs` |
//! | A Node is seen to be Ready, which ends a join | `kinds/monitor/watch.rs` |
//! | What a site may ask of the cluster agent | `handlers/requests.rs` |
//! | The rules for approving a CSR | `duties/csr/rules.rs` |
//! | Secrets are removed from reports and logs | `runtime/redact/` |

mod agent;
mod artifacts;
mod compat;
mod dispatch;
mod duties;
mod handlers;
mod host;
mod kinds;
mod kubelet;
mod methods;
mod node_ops;
mod roles;
mod runtime;
mod self_update;
mod sessions;
mod version;

pub use self::agent::{Agent, AgentOptions, Config};
pub use self::artifacts::{Source, Sources};
pub use self::compat::Press;
pub use self::duties::stats::NodeRole;
pub use self::kinds::render::{FILL_TEMPLATE, UserDataBuilder, fill_template};
pub use self::kubelet::StatsConfig;
pub use self::roles::cluster::{ClusterConfig, cluster_failure, reach};
pub use self::roles::site::{Access, Account, RemoteAccess, SiteConfig};
pub use self::runtime::{EndpointBuilder, Supervision};
