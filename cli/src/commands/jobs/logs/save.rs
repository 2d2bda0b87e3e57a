//! Downloads a job's logs into a directory.
//!
//! The files' names come from hosts, so none may lead out of that directory.

use std::collections::HashSet;
use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path};

use futures::TryStreamExt;
use muster_client::Client;
use muster_messages::api::TaskStatus;
use muster_messages::failure::Code;
use muster_messages::job::LogRecord;

use crate::display::{self, Format, JobView, printable};
use crate::error::{Result, with_file};

/// The file that lists what could not be collected.
const GAPS_FILE: &str = "missing.txt";

/// Saves the logs of each task in its own subdirectory of `out`, and prints the job.
///
/// It fails if a task or a record can't be read, since those logs are then missing.
pub(super) async fn save_job(
    client: &Client,
    job: &JobView,
    out: &Path,
    format: Format,
) -> Result<()> {
    let mut gaps_by_task = Vec::new();
    let mut gap_lines = Vec::new();
    for task in &job.detail.tasks {
        let gaps = save_task(client, task, out).await?;
        gap_lines.extend(describe_gaps(task, &gaps));
        gaps_by_task.push(gaps);
    }

    let gaps_path = out.join(GAPS_FILE);
    write_gaps_file(out, &gap_lines).map_err(with_file(&gaps_path))?;

    display::job_with_lists(format, job, "missing", &gaps_by_task);
    display::note(&format!(
        "the logs are in {}; {} lists {}",
        out.display(),
        gaps_path.display(),
        display::count(gap_lines.len(), "missing item")
    ));

    if job.skipped_tasks > 0 {
        return Err(muster_client::Error::Incomplete(job.skipped_tasks).into());
    }
    Ok(())
}

/// Saves one task's logs, and returns a record for each file that is missing.
async fn save_task(client: &Client, task: &TaskStatus, out: &Path) -> Result<Vec<LogRecord>> {
    let Some(output) = &task.output else {
        return Ok(Vec::new());
    };
    let mut writer = TaskWriter::new(out, &task.target);

    let mut batches = client.download(output);
    loop {
        match batches.try_next().await {
            Ok(Some(records)) => writer.write_all(records.complete()?)?,
            Ok(None) => return Ok(writer.gaps),
            Err(error) if error.code() == Code::TRANSFER_LOST => {
                writer.add_gap("*", &error);
                return Ok(writer.gaps);
            }
            Err(error) => return Err(error.into()),
        }
    }
}

fn describe_gaps(task: &TaskStatus, gaps: &[LogRecord]) -> Vec<String> {
    let target = &task.target;

    let mut lines = Vec::new();
    if let Some(failure) = &task.failure {
        lines.push(format!("{target}: {failure}"));
    }
    for gap in gaps {
        let reason = gap.missing.as_deref().unwrap_or_default();
        lines.push(format!("{target}/{}: {reason}", gap.file));
    }
    lines
}

fn write_gaps_file(out: &Path, lines: &[String]) -> io::Result<()> {
    let mut file = create_file(out, Path::new(GAPS_FILE))?;
    for line in lines {
        writeln!(file, "{}", printable(line))?;
    }
    Ok(())
}

/// Writes the records of one task. The records of each file come one after another.
struct TaskWriter<'a> {
    out: &'a Path,
    target: &'a str,
    /// The names of the files so far, including those that could not be created.
    seen: HashSet<String>,
    current: Option<OpenLog>,
    gaps: Vec<LogRecord>,
}

struct OpenLog {
    name: String,
    file: File,
}

impl<'a> TaskWriter<'a> {
    fn new(out: &'a Path, target: &'a str) -> Self {
        Self {
            out,
            target,
            seen: HashSet::new(),
            current: None,
            gaps: Vec::new(),
        }
    }

    fn write_all(&mut self, records: Vec<LogRecord>) -> Result<()> {
        for record in records {
            match &record.text {
                Some(text) => self.append(&record.file, text)?,
                None => self.gaps.push(record),
            }
        }
        Ok(())
    }

    fn append(&mut self, name: &str, text: &str) -> Result<()> {
        if self.seen.insert(name.to_owned()) {
            self.current = None;
            match self.open(name) {
                Ok(log) => self.current = Some(log),
                Err(error) => self.add_gap(name, &error),
            }
        }

        if let Some(log) = &mut self.current
            && log.name == name
        {
            let path = self.out.join(self.target).join(name);
            let written = log.file.write_all(text.as_bytes());
            written.map_err(with_file(&path))?;
        }
        Ok(())
    }

    fn open(&self, name: &str) -> io::Result<OpenLog> {
        if !is_safe_path(self.target) || !is_safe_path(name) {
            return Err(io::Error::other("its name is not a safe file name"));
        }

        Ok(OpenLog {
            name: name.to_owned(),
            file: create_file(self.out, &Path::new(self.target).join(name))?,
        })
    }

    fn add_gap(&mut self, name: &str, reason: &impl ToString) {
        self.gaps.push(LogRecord {
            file: name.to_owned(),
            text: None,
            missing: Some(reason.to_string()),
        });
    }
}

/// Whether a path is relative, stays below where it starts, and has no control character.
fn is_safe_path(path: &str) -> bool {
    let mut components = Path::new(path).components();

    !path.is_empty()
        && !path.contains(char::is_control)
        && components.all(|component| matches!(component, Component::Normal(_)))
}

pub(super) fn create_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

/// Creates or truncates the file at `relative` in `out`. It follows no symbolic link below `out`.
fn create_file(out: &Path, relative: &Path) -> io::Result<File> {
    for ancestor in relative.ancestors() {
        if !ancestor.as_os_str().is_empty() && out.join(ancestor).is_symlink() {
            return Err(io::Error::other("its path contains a symbolic link"));
        }
    }

    let path = out.join(relative);
    create_directory(path.parent().unwrap_or(out))?;
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o640)
        .open(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_leads_out_of_the_directory() {
        for path in ["pods/a b/0.log", "..a"] {
            assert!(is_safe_path(path), "{path:?}");
        }
        for path in ["", "/etc/passwd", "../x", "pods/../../x", "a\nb", "./"] {
            assert!(!is_safe_path(path), "{path:?}");
        }
    }

    #[test]
    fn no_link_leads_out_of_the_directory() {
        let out = tempfile::tempdir().unwrap();
        let elsewhere = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(elsewhere.path(), out.path().join("link")).unwrap();

        assert!(create_file(out.path(), Path::new("link/deep/x")).is_err());
        assert!(create_file(out.path(), Path::new("real/x")).is_ok());
        assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
    }
}
