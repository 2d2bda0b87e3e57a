//! `muster logs`: a `Logs` job from flags, and its files.

use std::collections::HashSet;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::Write;
use std::num::NonZeroU16;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use muster_messages::api::{JobStatus, TaskStatus};
use muster_messages::failure::Code;
use muster_messages::job::{Excerpt, Job, Kind, Logs};
use muster_messages::task::Lane;
use muster_messages::value::{CredentialName, JobId, Period, SiteName, Size};

use super::submit::{self, JobFlags, RunFlags};
use super::{follow, inquiry};
use crate::client::Client;
use crate::display::{self, printable};
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{self, Common, Format, SourceFlags, SshFlags};
use crate::service::Service;

/// Nobody wants logs a day later.
const TIMEOUT: Period = Period::minutes(30);
const REPORT: &str = "missing.txt";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes, Machines or hosts [default with --workload: all of that cluster]
    #[arg(value_name = "NAME|[NAME=][USER@]HOST[:PORT]")]
    hosts: Vec<String>,
    /// The folder for the logs. Files of the same names are replaced
    #[arg(
        long,
        value_name = "FOLDER",
        required_unless_present = "detach",
        conflicts_with = "detach"
    )]
    out: Option<PathBuf>,
    /// Fetch what this earlier job has collected
    #[arg(long = "job", value_name = "JOB", conflicts_with_all = ["hosts", "detach", "max_size", "since"])]
    earlier: Option<JobId>,
    /// The most of one log; a machine gives at most four times this [default: 256MiB]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<Size>,
    /// Leave out what is older, such as 2h
    #[arg(long, value_name = "TIME")]
    since: Option<Period>,
    /// The site whose agents reach the hosts [default: as recorded, else named after the cluster]
    #[arg(long, value_name = "NAME")]
    site: Option<SiteName>,
    /// One of the agent's --ssh-credentials [default: as recorded]
    #[arg(long, value_name = "NAME")]
    credential: Option<CredentialName>,
    /// How many machines are read at once [default: 50]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroU16>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    ssh: SshFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    if let Some(job) = &args.earlier {
        return Service::with(common, async |client| {
            fetch(client, job, args.out.as_deref(), common).await
        })
        .await;
    }
    let mut logs = Logs::default();
    logs.hosts = flags::targets(&args.hosts)?;
    (logs.defaults.site, logs.defaults.credential) = (args.site, args.credential);
    (logs.settings.max_size, logs.settings.since) = (args.max_size, args.since);
    (logs.common.timeout, logs.common.concurrency) = (Some(TIMEOUT), args.concurrency);
    args.out
        .iter()
        .try_for_each(|out| make_folder(out).map_err(with_file(out)))?;
    let mut flags = RunFlags::from(args.job);
    (flags.ssh, flags.out) = (args.ssh, args.out);
    submit::carry_out(Job::Logs(logs), &flags, &SourceFlags::default(), common).await
}

async fn fetch(
    client: &Client,
    job: &JobId,
    out: Option<&Path>,
    common: &Common,
) -> Result<Status> {
    if client.status(job, None).await?.summary.kind != Kind::Logs {
        return Err(Error::bad_input(format!(
            "the job {job} is not a Logs job; `muster jobs` lists them"
        )));
    }
    follow::within_timeout(client, job, out, common).await
}

/// The sources must be known beforehand, to find their host keys and to encrypt credentials to their sites.
pub(super) async fn find_sources(job: &mut Job, common: &Common) -> Result<()> {
    let has_hosts = matches!(job, Job::Logs(logs) if !logs.hosts.is_empty());
    let (cluster, has_no_cluster) = (
        job.common().cluster.clone(),
        common.endpoint()?.is_none() && common.place.lacks_kubeconfig(),
    );
    match inquiry::with_agent_of(cluster, common, async |client, lane| {
        ask_for_sources(job, client, lane).await
    })
    .await
    {
        Err(error) if has_hosts && (error.is(&Code::CLUSTER_UNREACHABLE) || has_no_cluster) => {
            display::note(&printable(&format!(
                "warning: no objects or events are collected: {}",
                error.message()
            )));
            Service::with(common, async |client| {
                ask_for_sources(job, client, &Lane::numbered(0)).await
            })
            .await
        }
        found => found,
    }
}

async fn ask_for_sources(job: &mut Job, client: &Client, lane: &Lane) -> Result<()> {
    let named = job.common().cluster.clone();
    if lane.is_shared() {
        job.common_mut().cluster = inquiry::choose_cluster(named, &client.list("agents").await?)?;
    }
    let sources = client.sources(job, lane).await?;
    if let Job::Logs(logs) = job {
        logs.sources = sources;
    }
    Ok(())
}

pub(super) async fn save(
    client: &Client,
    status: &JobStatus,
    out: &Path,
    format: Format,
) -> Result<()> {
    let (mut all, mut report) = (Vec::new(), Vec::new());
    for task in &status.tasks {
        let gaps = save_task(client, task, out).await?;
        let of_files = gaps.iter().map(|gap| {
            format!(
                "{}/{}: {}",
                task.target,
                gap.file,
                gap.missing.as_deref().unwrap_or_default()
            )
        });
        report.extend(
            task.failure
                .iter()
                .map(|failure| format!("{}: {failure}", task.target))
                .chain(of_files)
                .map(|line| printable(&line) + "\n"),
        );
        all.push(gaps);
    }
    let path = out.join(REPORT);
    create(out, Path::new(REPORT))
        .and_then(|mut file| file.write_all(report.concat().as_bytes()))
        .map_err(with_file(&path))?;
    display::job_with(format, status, "missing", &all);
    display::note(&format!(
        "the logs are in {}; {} lists {}",
        out.display(),
        path.display(),
        display::count(report.len(), "gap")
    ));
    Ok(())
}

/// Returns what is missing.
async fn save_task(client: &Client, task: &TaskStatus, out: &Path) -> Result<Vec<Excerpt>> {
    let (mut gaps, mut begun, mut open) = (Vec::new(), HashSet::new(), None::<(String, File)>);
    let Some(output) = &task.output else {
        return Ok(gaps);
    };
    let take = |Excerpt {
                    file,
                    text,
                    missing,
                }: Excerpt| {
        let Some(text) = text else {
            gaps.push(Excerpt {
                file,
                text: None,
                missing,
            });
            return Ok(());
        };
        let path = Path::new(&task.target).join(&file);
        if begun.insert(file.clone()) {
            let created = if is_plain(&file) && is_plain(&task.target) {
                create(out, &path)
            } else {
                Err(std::io::Error::other("its name is not safe"))
            };
            let refusal = |error: &std::io::Error| Excerpt {
                file: file.clone(),
                text: None,
                missing: Some(error.to_string()),
            };
            open = created
                .inspect_err(|error| gaps.push(refusal(error)))
                .ok()
                .map(|handle| (file.clone(), handle));
        }
        let handle = open.as_mut().filter(|(name, _)| *name == file);
        handle.map_or(Ok(()), |(_, handle)| {
            handle
                .write_all(text.as_bytes())
                .map_err(with_file(&out.join(path)))
        })
    };
    match client.download(output, take).await {
        Err(lost) if lost.is(&Code::TRANSFER_LOST) => gaps.push(Excerpt {
            file: "*".to_owned(),
            text: None,
            missing: Some(lost.message().to_owned()),
        }),
        other => other?,
    }
    Ok(gaps)
}

/// Whether a path that came from elsewhere stays below where it starts.
fn is_plain(path: &str) -> bool {
    !path.is_empty()
        && !path.contains(char::is_control)
        && Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
}

fn make_folder(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o750).create(path)
}

/// Follows no link below `out`.
fn create(out: &Path, below: &Path) -> std::io::Result<File> {
    if below
        .ancestors()
        .any(|part| !part.as_os_str().is_empty() && out.join(part).is_symlink())
    {
        return Err(std::io::Error::other("a link is in the way"));
    }
    let path = out.join(below);
    make_folder(path.parent().unwrap_or(out))?;
    OpenOptions::new()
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
    fn no_name_and_no_link_leads_out_of_the_folder() {
        assert!(is_plain("pods/a b/0.log") && is_plain("..a"));
        assert!(
            !["", "/etc/passwd", "../x", "pods/../../x", "a\nb", "./"]
                .into_iter()
                .any(is_plain)
        );
        let (out, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(elsewhere.path(), out.path().join("link")).unwrap();
        assert!(
            create(out.path(), Path::new("link/deep/x")).is_err()
                && create(out.path(), Path::new("real/x")).is_ok()
        );
        assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
    }
}
