//! Validated values: names, addresses, labels, durations and the like.
//!
//! Each type is parsed by one rule, whether its text comes from a flag, a file or the wire. The
//! rule is made for the place where the value is used, so code that holds one need not check it
//! again.
//!
//! ```
//! use muster_messages::value::{NodeName, Period};
//!
//! assert_eq!("90s".parse::<Period>().unwrap().to_string(), "1m30s");
//! assert!("till 1".parse::<NodeName>().is_err());
//! ```

mod boot;
pub(crate) mod ids;
mod invalid;
mod keadm;
mod kubelet;
mod label;
mod macros;
mod managed;
pub(crate) mod method;
mod name;
mod net;
mod node_version;
mod path;
mod portion;
mod rule;
mod selector;
pub(crate) mod session;
mod site_pattern;
mod size;
pub(crate) mod ssh_access;
mod time;
mod time_zone;
mod window;

pub use boot::{
    Cidr, FileMode, Image, Interface, ProxyException, Registry, Release, ShellCommand, SshKey,
};
pub use invalid::Invalid;
pub use keadm::{ImageRepository, KeadmVersion, SettingKey, SettingValue};
pub use kubelet::{KubeadmCheck, KubeletArgs, KubeletFlag, KubeletValue, NodeIp};
pub use label::{Effect, LabelKey, LabelValue, Labels, Taint};
pub(crate) use macros::{as_text, checked_text, choice, display_as_serialized};
pub use managed::{Managed, MemberName, Workload};
pub use name::{
    ClusterName, CredentialName, IdempotencyKey, JobId, KubeUser, Namespace, NodeName, SiteName,
    TransferId, UserName,
};
pub use net::{Address, HostKey, HostPort, Ip, MirrorUrl};
pub use node_version::{NodeVersion, TargetVersion};
pub use path::{Folder, HostPath, RuntimeEndpoint};
pub use portion::Portion;
pub use selector::Selector;
pub use site_pattern::SitePattern;
pub use size::Size;
pub use time::{Delay, Moment, Period};
pub use time_zone::TimeZone;
pub use window::{Window, WindowChoice};

#[cfg(test)]
mod tests;
