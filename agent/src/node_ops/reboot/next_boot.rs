//! Checks that a node would come back from a reboot.

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};

use crate::host::{Reply, Script};
use crate::node_ops::maintenance::NodeContext;

/// Returns the checks for what works now only because someone has started or stopped it by hand.
pub(crate) async fn check_next_boot(cx: &mut NodeContext<'_>) -> Result<Vec<Check>, Failure> {
    let script = Script::new("read what starts at boot", include_str!("next_boot.sh"));
    let script = script.with("service", cx.method.service());
    Ok(checks(&cx.host.run(&script).await?))
}

fn checks(reply: &Reply) -> Vec<Check> {
    let mut checks = Vec::new();

    for unit in reply.all("disabled") {
        checks.push(Check::failed(
            Code::HOST_REBOOT,
            format!("{unit} is running, but would not start after a reboot"),
            format!("run `systemctl enable {unit}` on the host"),
        ));
    }
    if reply.has("swap") {
        checks.push(Check::failed(
            Code::HOST_REBOOT,
            "swap is off, but /etc/fstab turns it on at boot, and the kubelet then won't start",
            "remove swap from /etc/fstab",
        ));
    }

    if checks.is_empty() {
        let message = "the node's services start at boot";
        checks.push(Check::passed(Code::HOST_REBOOT, message));
    }
    checks
}
