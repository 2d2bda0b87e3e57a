//! File system paths that need no quoting and cannot climb out of their directory.

use super::checked_text;
use super::rule::{Checked, accept_if, is_made_of};

const MAX_PATH_BYTES: usize = 1024;

checked_text!(
    /// An absolute path on a host, without a trailing slash.
    HostPath, "a path on the host", host_path
);

fn host_path(text: &str) -> Checked {
    let path = text.trim_end_matches('/');
    let fix = "use an absolute path that contains only letters, digits, '-', '_' and '.'";
    accept_if(is_plain_absolute_path(path), path, fix)
}

checked_text!(
    /// A container runtime's CRI socket, as a `unix://` URL.
    RuntimeEndpoint, "a runtime endpoint", runtime_endpoint
);

fn runtime_endpoint(text: &str) -> Checked {
    let path = text.strip_prefix("unix://").unwrap_or(text);
    let fix = "expected a socket such as unix:///run/containerd/containerd.sock";
    accept_if(is_plain_absolute_path(path), &format!("unix://{path}"), fix)
}

checked_text!(
    /// A relative path that cannot lead out of the directory where it starts.
    Folder, "a relative path", relative_path
);

fn relative_path(text: &str) -> Checked {
    let is_plain_name = |name: &str| {
        let is_only_dots = name.chars().all(|c| c == '.');
        is_made_of(name, "-_.:@+=,", 255) && !is_only_dots
    };
    let is_valid = text.len() <= MAX_PATH_BYTES && text.split('/').all(is_plain_name);
    accept_if(is_valid, text, "use plain file names, separated by /")
}

fn is_plain_absolute_path(text: &str) -> bool {
    text.starts_with('/')
        && is_made_of(text, "/-_.@+", MAX_PATH_BYTES)
        && !text.split('/').any(|name| name == "..")
}
