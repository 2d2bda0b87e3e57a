//! Lets a flag such as `--keadm-from` override a job's own source.

use muster_messages::value::MirrorUrl;

use super::global::GlobalFlags;
use crate::error::{Error, Result};

/// Makes the flag `name` take the place of a job's `field`, if the flag is given.
pub(crate) fn override_source(
    field: &mut Option<MirrorUrl>,
    name: &str,
    flag: &Option<String>,
    global: &GlobalFlags,
) -> Result<()> {
    let Some(source) = flag else {
        return Ok(());
    };

    // An embedded agent is configured with the flag, which may then also name a directory.
    if global.is_embedded()? {
        *field = None;
        return Ok(());
    }

    let url = source.parse().map_err(|_| {
        Error::bad_input(format!(
            "with a service, {name} must be a URL with no password; to use a directory, pass the \
             flag to the site's agent instead"
        ))
    })?;
    *field = Some(url);
    Ok(())
}
