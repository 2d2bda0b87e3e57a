//! `muster apply`: an `Apply` job from files, and its results.

use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use muster_messages::api::JobStatus;
use muster_messages::job::{Apply, Job};
use muster_messages::manifest::{self, Applied, Fate};
use muster_messages::value::{ClusterName, Namespace, Selector, TransferId};
use muster_messages::wire;

use super::submit::{self, JobFlags, RunFlags};
use crate::client::Client;
use crate::display::{self, printable};
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{Common, Format, SourceFlags};
use crate::input::read_bytes;

#[derive(clap::Args)]
#[command(after_help = "--cluster, --context, --workload and --member may be repeated.")]
pub(crate) struct Args {
    /// Manifests in YAML or JSON; may be repeated. - reads standard input
    #[arg(
        short,
        long = "filename",
        alias = "file",
        required = true,
        value_name = "FILE|FOLDER|-"
    )]
    files: Vec<PathBuf>,
    /// Also read the folders in a folder
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Skip objects without these labels, as in app=till,!beta
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: Selector,
    /// For objects that name none [default: the context's; with --nats, "default"]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<Namespace>,
    /// Take over the fields that other managers own
    #[arg(long, alias = "force")]
    force_conflicts: bool,
    /// Print what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    job: JobFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    let mut objects = Vec::new();
    for given in &args.files {
        for file in files_in(given, args.recursive)? {
            objects.extend(
                manifest::read(&read_bytes(&file)?)
                    .map_err(|problem| Error::in_file(&file, vec![problem]))?,
            );
        }
    }
    let text = String::from_utf8_lossy(&wire::json(&objects)).into_owned();
    if objects.is_empty() || text.len() > manifest::LARGEST {
        return Err(Error::bad_input(
            "give from one object to 64 MiB of them; in a folder, files must end in .yaml, .yml or .json",
        ));
    }
    let mut apply = Apply::default();
    apply.manifests = Some(text);
    (apply.settings.selector, apply.settings.namespace) = (args.selector, args.namespace);
    (apply.settings.force_conflicts, apply.common.dry_run) = (args.force_conflicts, args.dry_run);
    name_clusters(&mut apply, common)?;
    submit::carry_out(
        Job::Apply(apply),
        &RunFlags::from(args.job),
        &SourceFlags::default(),
        common,
    )
    .await
}

fn files_in(given: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    if !given.is_dir() {
        return Ok(vec![given.to_owned()]);
    }
    let entries = given.read_dir().and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.path()))
            .collect::<std::io::Result<Vec<_>>>()
    });
    let (mut paths, mut files) = (entries.map_err(with_file(given))?, Vec::new());
    paths.sort();
    for path in paths.into_iter().filter(|path| {
        !path
            .file_name()
            .unwrap_or_default()
            .as_encoded_bytes()
            .starts_with(b".")
    }) {
        let extension = path.extension().unwrap_or_default();
        if !path.is_dir() {
            files.extend(
                ["yaml", "yml", "json"]
                    .iter()
                    .any(|known| extension.eq_ignore_ascii_case(known))
                    .then(|| path.clone()),
            );
        } else if recursive && !path.is_symlink() {
            files.extend(files_in(&path, recursive)?);
        } else {
            display::note(&format!(
                "warning: the folder {} is left out; -R reads those that are not links",
                path.display()
            ));
        }
    }
    Ok(files)
}

fn name_clusters(apply: &mut Apply, common: &Common) -> Result<()> {
    let place = &common.place;
    if place.workloads.len() + place.members.len() > 1 {
        (apply.workloads, apply.members) = (place.workloads.clone(), place.members.clone());
    }
    if place.contexts.len() > 1 && place.clusters.is_empty() {
        apply.clusters = place
            .contexts
            .iter()
            .map(|context| cluster_of(context))
            .collect();
    } else if place.clusters.len() > 1 && common.endpoint()?.is_some() {
        apply.clusters.clone_from(&place.clusters);
    } else if place.clusters.len().max(place.contexts.len()) > 1 {
        return Err(Error::bad_input(
            "for several clusters, repeat either --context, or with a service --cluster",
        ));
    }
    if !apply.clusters.is_empty() && place.managed().is_some() {
        return Err(Error::bad_input(
            "--workload and --member need one cluster that manages them; name only that",
        ));
    }
    Ok(())
}

/// What an embedded job calls a context's cluster.
pub(super) fn cluster_of(context: &str) -> ClusterName {
    let plain = context
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    // The end of a cloud's long name tells most.
    plain[plain.len().saturating_sub(63)..]
        .trim_matches('-')
        .parse()
        .unwrap_or_default()
}

/// Encrypts the job's manifests to each cluster's key, and moves them into uploads.
pub(super) async fn upload(
    job: &mut Job,
    client: &Client,
    key_of: impl Fn(&ClusterName) -> Result<String>,
) -> Result<()> {
    let Job::Apply(apply) = job else {
        return Ok(());
    };
    let objects = apply
        .objects()
        .map_err(|problem| Error::bad_input(problem.to_string()))?;
    for cluster in apply
        .manifests
        .take()
        .map(|_| apply.agents())
        .unwrap_or_default()
    {
        let (parts, whole) = muster_bus::seal_parts(
            &key_of(&cluster)?,
            TransferId::of(uuid::Uuid::now_v7()),
            &objects,
        )?;
        stream::iter(parts)
            .map(Ok)
            .try_for_each_concurrent(4, |part| client.upload(part))
            .await?;
        apply.uploads.entry(cluster).or_default().push(whole);
    }
    Ok(())
}

pub(super) async fn show(client: &Client, status: &JobStatus, format: Format) -> Result<()> {
    let mut all = Vec::new();
    for task in &status.tasks {
        let mut results = Vec::<Applied>::new();
        if let Some(output) = task.output.as_ref().filter(|_| format != Format::Jsonl) {
            let take = |result| {
                results.push(result);
                Ok(())
            };
            match client.download(output, take).await {
                Err(error) if error.is(&muster_messages::failure::Code::TRANSFER_LOST) => {
                    display::note(&format!(
                        "{}: the results of its objects are no longer stored",
                        task.target
                    ))
                }
                other => other?,
            }
        }
        let lead = if status.tasks.len() > 1 {
            format!("{}: ", task.target)
        } else {
            String::new()
        };
        results
            .iter()
            .filter(|_| format == Format::Table)
            .for_each(|result| print(&lead, result));
        all.push(results);
    }
    let mut status = status.clone();
    if format == Format::Table {
        display::result("");
        // Each object has just had its line.
        status
            .tasks
            .iter_mut()
            .filter_map(|task| task.failure.as_mut())
            .for_each(|failure| failure.evidence.clear());
    }
    display::job_with(format, &status, "objects", &all);
    Ok(())
}

fn print(lead: &str, result: &Applied) {
    let reason = result
        .message
        .as_ref()
        .map(|reason| format!(": {reason}"))
        .unwrap_or_default();
    let would = if result.diff.is_some() && result.result != Fate::Failed {
        " (dry run)"
    } else {
        ""
    };
    display::result(&printable(&format!(
        "{lead}{} {}{would}{reason}",
        result.title(),
        result.result
    )));
    result
        .diff
        .iter()
        .flat_map(|diff| diff.lines())
        .for_each(|line| display::result(&printable(&format!("  {line}"))));
}
