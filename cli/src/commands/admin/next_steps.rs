//! The commands that a user runs next with new credentials.

use muster_messages::value::ClusterName;
use muster_ssh::quote;

/// Returns the command that saves a person's credentials as a context, named after the cluster.
pub(super) fn context_add_command(credentials: &str, cluster: Option<&ClusterName>) -> String {
    let credentials = quote(credentials);
    match cluster {
        Some(name) if **name != *"embedded" => {
            format!("muster context add {name} --creds {credentials} --cluster {name}")
        }
        _ => format!("muster context add default --creds {credentials}"),
    }
}

/// Returns the command that starts a coordinator or an agent with its credentials.
pub(super) fn start_command(service: &str, credentials: &str) -> String {
    format!("muster {service} --creds {}", quote(credentials))
}
