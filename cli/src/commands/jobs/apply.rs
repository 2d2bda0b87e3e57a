//! `muster apply`: applies manifests to one or more clusters.

use std::io;
use std::path::{Path, PathBuf};

use futures::FutureExt;
use muster_client::Client;
use muster_messages::job::{Apply, Job};
use muster_messages::manifest::{self, Applied, ApplyResult};
use muster_messages::value::{Namespace, Selector};
use serde_json::Value;

use crate::display::{self, Format, JobView, printable};
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{GlobalFlags, SubmitFlags, cluster_name_of_context};
use crate::input::{is_hidden, read_bytes};
use crate::run::{HookFuture, JobHandler, download_records, print_followed_job, run_job};

/// What a task's output holds.
const RECORDS: &str = "the results of its objects";

const MANIFEST_EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// The names under which kustomize looks for a directory's kustomization.
const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Manifest file, directory, or - for standard input (repeatable)
    #[arg(
        short,
        long = "filename",
        alias = "file",
        required = true,
        value_name = "PATH"
    )]
    files: Vec<PathBuf>,
    /// Also read subdirectories
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Apply only objects that match this label selector, such as app=till,!beta
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: Selector,
    /// Namespace for objects that have none [default: "default", or in embedded mode the kubeconfig's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<Namespace>,
    /// Take over fields that another field manager owns
    #[arg(long, alias = "force")]
    force_conflicts: bool,
    /// Show what would change, without changing anything
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    submit: SubmitFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    let mut apply = Apply::default();
    apply.manifests = Some(read_manifests(&args.files, args.recursive)?);
    apply.settings.selector = args.selector;
    apply.settings.namespace = args.namespace;
    apply.settings.force_conflicts = args.force_conflicts;
    apply.common.dry_run = args.dry_run;
    write_clusters(&mut apply, global)?;

    run_job(Job::Apply(apply), &Handler, &args.submit.into(), global).await
}

/// Reads the objects in these files and directories, and returns them as one JSON array.
fn read_manifests(paths: &[PathBuf], recursive: bool) -> Result<String> {
    let mut objects = Vec::new();
    for path in paths {
        for file in manifest_files(path, recursive)? {
            let in_file = |problem| Error::in_file(&file, vec![problem]);
            let found = manifest::read(&read_bytes(&file)?).map_err(in_file)?;
            refuse_sources(&file, &found)?;
            objects.extend(found);
        }
    }

    let is_empty = objects.is_empty();
    let json = Value::Array(objects).to_string();
    if is_empty || json.len() > manifest::LARGEST {
        return Err(Error::bad_input(
            "pass at least one object and at most 64 MiB of manifests; in a directory, only \
             files that end in .yaml, .yml or .json are read",
        ));
    }
    Ok(json)
}

/// Fails for a kustomization or a Helm chart, since the files beside it are not meant to be
/// applied as they are.
fn refuse_sources(file: &Path, objects: &[Value]) -> Result<()> {
    // A kustomization needs no `apiVersion`. Flux has a real kind that is often in such a file.
    let is_kustomization = |object: &Value| match object["apiVersion"].as_str() {
        Some(version) => version.starts_with("kustomize.config.k8s.io/"),
        None => has_kustomization_name(file),
    };
    let is_chart = |object: &Value| file.ends_with("Chart.yaml") && object["kind"].is_null();

    let (source, command) = if objects.iter().any(is_kustomization) {
        ("a kustomization", "kubectl kustomize")
    } else if objects.iter().any(is_chart) {
        ("a Helm chart", "helm template RELEASE")
    } else {
        return Ok(());
    };

    // The leading `./` keeps the directory from being taken for a flag or a repository.
    let directory = Path::new(".").join(file.parent().unwrap_or(file));
    let directory = directory.to_string_lossy();
    let directory = shlex::try_quote(&directory).unwrap_or_default();
    Err(Error::bad_input(format!(
        "{} is {source}, which must be built first; run `{command} {directory} | muster apply -f \
         -`, with your other flags",
        file.display()
    )))
}

fn has_kustomization_name(path: &Path) -> bool {
    KUSTOMIZATION_FILES.iter().any(|name| path.ends_with(name))
}

/// Returns `path` itself, or for a directory the manifests in it, by name.
fn manifest_files(path: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }

    let mut files = Vec::new();
    for entry in visible_entries(path).map_err(with_file(path))? {
        if !entry.is_dir() {
            if has_manifest_extension(&entry) || has_kustomization_name(&entry) {
                files.push(entry);
            }
        } else if recursive && !entry.is_symlink() {
            files.extend(manifest_files(&entry, recursive)?);
        } else {
            display::note(&format!(
                "warning: skipped the directory {}; -R reads subdirectories, but not symbolic \
                 links",
                entry.display()
            ));
        }
    }
    Ok(files)
}

fn visible_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut entries = Vec::new();
    for entry in directory.read_dir()? {
        entries.push(entry?.path());
    }

    entries.retain(|entry| !is_hidden(entry));
    entries.sort();
    Ok(entries)
}

fn has_manifest_extension(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    MANIFEST_EXTENSIONS
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// Writes repeated cluster flags into the job. A single cluster is handled as for any other job.
fn write_clusters(apply: &mut Apply, global: &GlobalFlags) -> Result<()> {
    let flags = &global.cluster;
    if flags.names_several_managed() {
        apply.workloads.clone_from(&flags.workloads);
        apply.members.clone_from(&flags.members);
    }

    if flags.contexts.len() > 1 && flags.clusters.is_empty() {
        for context in &flags.contexts {
            apply.clusters.push(cluster_name_of_context(context));
        }
    } else if flags.clusters.len() > 1 && !global.is_embedded()? {
        apply.clusters.clone_from(&flags.clusters);
    } else if flags.clusters.len() > 1 || flags.contexts.len() > 1 {
        return Err(Error::bad_input(
            "to apply to several clusters, repeat --context in embedded mode, or --cluster \
             with a service",
        ));
    }

    if !apply.clusters.is_empty() && flags.managed().is_some() {
        return Err(Error::bad_input(
            "--workload and --member need a single management cluster; pass only one \
             --cluster or --context",
        ));
    }
    Ok(())
}

pub(super) struct Handler;

impl JobHandler for Handler {
    /// Names the first of the job's `clusters` as its own, so that the service's is not chosen.
    fn prepare<'a>(&'a self, job: &'a mut Job, global: &'a GlobalFlags) -> HookFuture<'a> {
        async move {
            let lists_clusters = matches!(job, Job::Apply(apply) if !apply.clusters.is_empty());
            if lists_clusters && !global.is_embedded()? {
                job.common_mut().cluster = Some(job.cluster());
            }
            Ok(())
        }
        .boxed_local()
    }

    fn print_results<'a>(
        &'a self,
        client: &'a Client,
        job: &'a JobView,
        format: Format,
    ) -> HookFuture<'a> {
        print_results(client, job, format).boxed_local()
    }
}

/// Prints what became of each object, and then the job.
async fn print_results(client: &Client, job: &JobView, format: Format) -> Result<()> {
    // A subscriber may not download results, and `-o jsonl` has no place for them.
    if client.is_read_only() || format == Format::Jsonl {
        print_followed_job(format, job);
        return Ok(());
    }

    let tasks = &job.detail.tasks;
    if format != Format::Table {
        let mut objects = Vec::new();
        for task in tasks {
            objects.push(download_records::<Applied>(client, task, RECORDS).await?);
        }
        display::job_with_lists(format, job, "objects", &objects);
        return Ok(());
    }

    for task in tasks {
        let prefix = if tasks.len() > 1 {
            format!("{}: ", task.target)
        } else {
            String::new()
        };
        for object in download_records(client, task, RECORDS).await? {
            print_object(&prefix, &object);
        }
    }
    display::result("");
    display::job(format, &without_evidence(job));
    Ok(())
}

fn print_object(prefix: &str, object: &Applied) {
    let mut line = format!("{prefix}{} {}", object.title(), object.result);
    if object.diff.is_some() && object.result != ApplyResult::Failed {
        line += " (dry run)";
    }
    if let Some(reason) = &object.message {
        line += &format!(": {reason}");
    }
    display::result(&printable(&line));

    for line in object.diff.as_deref().unwrap_or_default().lines() {
        display::result(&printable(&format!("  {line}")));
    }
}

/// Removes the evidence from failures. It lists failed objects, which have their own lines.
fn without_evidence(job: &JobView) -> JobView {
    let mut job = job.clone();
    for task in &mut job.detail.tasks {
        if let Some(failure) = &mut task.failure {
            failure.evidence.clear();
        }
    }
    job
}
