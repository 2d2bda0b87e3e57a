//! Asks for consent before a reset deletes files that no join has created.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::Method;

use crate::host::Facts;

/// Fails if undoing a join with this method would delete someone else's files.
pub(crate) fn check_reset(facts: &Facts, method: Method) -> Option<Check> {
    let files: Vec<_> = facts
        .deleted_by_reset
        .iter()
        .filter(|file| file.method == method)
        .map(|file| file.description.as_str())
        .collect();
    if files.is_empty() {
        return None;
    }

    let files = files.join(", ");
    Some(Check::failed(
        Code::HOST_DATA_LOSS,
        format!("undoing the join with {method} deletes files that it did not create: {files}"),
        "move them to another directory",
    ))
}
