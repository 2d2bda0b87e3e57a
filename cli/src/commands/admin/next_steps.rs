//! The commands that a user runs next with new credentials.

use muster_messages::value::ClusterName;
use muster_ssh::quote;

use crate::flags::ContextName;

/// Returns the command that saves a person's credentials as a context.
///
/// The context is called `name`, or `default` if no context can have that name.
pub(super) fn context_add_command(
    name: &str,
    credentials: &str,
    cluster: Option<&ClusterName>,
) -> String {
    let name = match name.parse::<ContextName>() {
        Ok(parsed) if !parsed.is_embedded() => name,
        _ => "default",
    };

    let mut command = format!("muster context add {name} --creds {}", quote(credentials));
    if let Some(cluster) = cluster {
        command += &format!(" --cluster {cluster}");
    }
    command
}

/// Returns the command that starts a coordinator or an agent with its credentials.
pub(super) fn start_command(service: &str, credentials: &str) -> String {
    format!("muster {service} --creds {}", quote(credentials))
}
