//! Tells whether a host needs a reboot to finish its updates.

use muster_messages::failure::Failure;

use crate::host::{Remote, Reply, Script};

/// How many packages a reason names.
const PACKAGES_NAMED: usize = 5;

/// Returns why the host needs a reboot, or `None` if it needs none.
pub(crate) async fn required_because(host: &mut Remote) -> Result<Option<String>, Failure> {
    let script = Script::new("tell if a reboot is required", include_str!("required.sh"));
    Ok(reason(&host.run(&script).await?))
}

fn reason(reply: &Reply) -> Option<String> {
    if reply.has("package") {
        let packages: Vec<_> = reply.all("package").take(PACKAGES_NAMED).collect();
        Some(format!("the update of {} requires it", packages.join(", ")))
    } else if reply.has("sentinel") {
        Some("/run/reboot-required exists".to_owned())
    } else if let Some(kernel) = reply.get("kernel") {
        Some(format!("{kernel} was installed after the last boot"))
    } else {
        reply.get("tool").map(|tool| format!("{tool} asks for it"))
    }
}
