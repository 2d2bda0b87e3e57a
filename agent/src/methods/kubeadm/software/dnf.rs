//! Finds packages in a dnf repository.

use std::sync::LazyLock;

use muster_messages::failure::Failure;
use regex::Regex;

use super::packages::{Chosen, Index, Key};
use super::repository::Repository;
use crate::host::Remote;

const CONTENTS: &str = "repodata/repomd.xml";

/// The most files that an index is taken to have.
const MAX_FILES: usize = 16;

/// The path of one file of the index, in `repomd.xml`.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"href="(repodata/[0-9A-Za-z][0-9A-Za-z._-]*)""#).expect("the pattern is valid")
});

/// Has the host's dnf choose the `wanted` packages. Their signatures are checked when they arrive.
pub(super) async fn choose(
    repository: Repository<'_>,
    host: &mut Remote,
    wanted: &[String],
) -> Result<Chosen, Failure> {
    let mut index = Index::new(include_str!("dnf.sh"));
    let contents = repository.read(host, CONTENTS).await?;
    index.add(CONTENTS, &contents);
    for path in needed_files(&String::from_utf8_lossy(&contents)) {
        index.add(&path, &repository.read(host, &path).await?);
    }

    let key = repository.read(host, &format!("{CONTENTS}.key")).await?;
    index
        .choose(repository, host, Key::Downloaded(&key), wanted)
        .await
}

/// Returns the files of an index, without the change logs and the copies in other formats.
fn needed_files(contents: &str) -> Vec<String> {
    let is_needed = |path: &String| {
        let unused = ["other.", ".sqlite", ".zck"];
        !unused.iter().any(|part| path.contains(part))
    };
    let paths = LOCATION
        .captures_iter(contents)
        .map(|found| found[1].to_owned());
    paths.filter(is_needed).take(MAX_FILES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_that_dnf_reads_are_fetched_and_none_from_elsewhere() {
        let contents = [
            "repodata/1a-primary.xml.gz",
            "repodata/2b-filelists.xml.gz",
            "repodata/3c-other.xml.gz",
            "repodata/4d-primary.sqlite.bz2",
            "repodata/5e-primary.xml.zck",
            "repodata/../../etc/passwd",
        ]
        .map(|path| format!("<location href=\"{path}\"/>"));

        assert_eq!(
            needed_files(&contents.concat()),
            ["repodata/1a-primary.xml.gz", "repodata/2b-filelists.xml.gz"]
        );
    }
}
