//! Finds lines in the output of a preparation.

use muster_render::Preparation;

use super::download::Download;

/// How the errors of apt, dnf, dpkg, containerd, systemctl and the script itself start.
const ERROR_PREFIXES: [&str; 6] = [
    "E: ",
    "error: ",
    "Error",
    "dpkg: error",
    "containerd: ",
    "Failed to ",
];

/// What a preparation has printed.
pub(super) struct Log<'a> {
    pub(super) lines: Vec<&'a str>,
    pub(super) preparation: &'a Preparation,
}

impl<'a> Log<'a> {
    /// Returns every download that apt or dnf has given up on, in order.
    pub(super) fn failed_downloads(&self) -> Vec<Download<'a>> {
        let of_apt = self.pairs().filter_map(|(line, reason)| {
            let url = line.strip_prefix("Err:")?.split(' ').nth(1)?;
            Some(Download { url, reason })
        });
        let of_dnf = self.lines.iter().filter_map(|line| {
            let start = line.find("Status code: ").or(line.find("Curl error"))?;
            let (reason, rest) = line[start..].split_once(" for ")?;
            let url = rest.split(' ').next()?;
            Some(Download { url, reason })
        });
        of_apt.chain(of_dnf).collect()
    }

    /// Returns each line with the one after it.
    pub(super) fn pairs(&self) -> impl DoubleEndedIterator<Item = (&'a str, &'a str)> {
        self.lines.windows(2).map(|pair| (pair[0], pair[1]))
    }

    pub(super) fn last_line(&self) -> &'a str {
        let mut lines = self.lines.iter().copied();
        lines.rfind(|line| !line.is_empty()).unwrap_or_default()
    }

    /// Returns the error that ended the output. Earlier ones were not fatal.
    pub(super) fn last_error(&self) -> Option<&'a str> {
        const LAST_LINES: usize = 8;

        let mut lines = self.lines.iter().copied().rev().take(LAST_LINES);
        lines.find(|line| ERROR_PREFIXES.iter().any(|prefix| line.starts_with(prefix)))
    }

    pub(super) fn last_starting_with(&self, prefix: &str) -> Option<&'a str> {
        let mut lines = self.lines.iter().copied();
        lines.rfind(|line| line.starts_with(prefix))
    }

    pub(super) fn last_containing(&self, parts: &[&str]) -> Option<&'a str> {
        let mut lines = self.lines.iter().copied();
        lines.rfind(|line| parts.iter().any(|part| line.contains(part)))
    }
}
