//! The `HostKeys` job: reads a host's SSH key without logging in.

use muster_messages::job::Host;

use crate::host::parse_key;
use crate::roles::site::Site;
use crate::runtime::{Abort, Claim, Outcome};

/// Returns the key that the host shows.
///
/// A key other than the expected one fails the task, unless `replace` is set. A key that the job
/// itself gives must always match.
pub(crate) async fn run(
    site: &Site,
    claim: &Claim,
    host: &Host,
    replace: bool,
) -> Result<Outcome, Abort> {
    let accept_any_key = replace && host.host_key.is_none();

    let login = site.login(claim, host).await?;
    let scan = login.ssh.scan(accept_any_key).await;
    let shown = scan.map_err(|error| login.failure(error))?;
    Ok(Outcome::Scanned(parse_key(&shown)?))
}
