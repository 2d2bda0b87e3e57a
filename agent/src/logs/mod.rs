//! Collects one source's logs into the task's output. What is missing is noted, and only nothing at all is a failure.

mod containers;
mod objects;
mod sifter;

use std::collections::BTreeSet;
use std::time::Duration;

use muster_cluster::Cluster;
use muster_messages::event::Step;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{Excerpt, Means};
use muster_messages::task::LogsOrder;
use muster_messages::wire::sha256_hex;
use tokio::io::AsyncReadExt;

use self::sifter::Sifter;
use crate::claim::{Claim, Stop};
use crate::host::{Script, ssh_failure};
use crate::site::SiteRole;
use crate::transfer::Output;

/// How long a machine may say nothing.
const SILENCE: Duration = Duration::from_secs(120);

struct Collection<'a> {
    claim: &'a Claim,
    order: &'a LogsOrder,
    output: Output<'a>,
    files: BTreeSet<String>,
    gaps: Vec<String>,
}

/// A command's output, as it comes.
enum Flow {
    Ssh(muster_ssh::Streaming),
    Docker(Box<tokio::process::Child>),
}

impl Flow {
    async fn next(&mut self) -> Result<Option<Vec<u8>>, String> {
        let stdout = match self {
            Self::Ssh(stream) => {
                return stream
                    .next(SILENCE)
                    .await
                    .map_err(|error| ssh_failure(error).message);
            }
            Self::Docker(child) => child.stdout.as_mut().ok_or("docker has no output")?,
        };
        let mut piece = Vec::with_capacity(32 * 1024);
        let read = tokio::time::timeout(SILENCE, stdout.read_buf(&mut piece))
            .await
            .map_err(|_| "docker fell silent")?;
        Ok((read.map_err(|error| error.to_string())? > 0).then_some(piece))
    }
}

pub(crate) async fn over_ssh(
    site: &SiteRole,
    claim: &Claim,
    order: &LogsOrder,
) -> Result<(), Stop> {
    let fix = "name it as NAME=HOST";
    let host =
        order.source.host.host().ok_or_else(|| {
            Failure::new(Code::LOGS_NONE, "the machine has no known address", fix)
        })?;
    claim
        .step(Step::Connect, format!("connecting to {}", host.address))
        .await?;
    let remote = site
        .connect(claim, &host, order.settings.accept_new_host_keys)
        .await?;
    let mut collection = Collection::begin(claim, order).await?;
    let flow = Flow::Ssh(remote.stream(&collection.script()).await?);
    let sifted = claim.in_time(collection.sift(flow, "")).await;
    remote.close().await;
    sifted?;
    collection.finish().await
}

pub(crate) async fn from_cluster(
    cluster: &Cluster,
    claim: &Claim,
    order: &LogsOrder,
) -> Result<(), Stop> {
    let mut collection = Collection::begin(claim, order).await?;
    match order.source.means {
        Means::Api => claim.in_time(collection.objects(cluster)).await?,
        _ => claim.in_time(collection.container(cluster)).await?,
    }
    collection.finish().await
}

impl<'a> Collection<'a> {
    async fn begin(claim: &'a Claim, order: &'a LogsOrder) -> Result<Self, Stop> {
        claim.step(Step::Collect, "collecting").await?;
        Ok(Self {
            claim,
            order,
            output: Output::new(claim),
            files: BTreeSet::new(),
            gaps: Vec::new(),
        })
    }

    async fn finish(self) -> Result<(), Stop> {
        let Self {
            output,
            files,
            gaps,
            ..
        } = self;
        let failure = files.is_empty().then(|| {
            Failure::new(
                Code::LOGS_NONE,
                "nothing could be collected",
                "mend what it reports",
            )
            .with_evidence(gaps.clone())
        });
        Err(output
            .finish(
                format!(
                    "files: {} collected, {} missing or cut",
                    files.len(),
                    gaps.len()
                ),
                failure,
            )
            .await?
            .into())
    }

    /// No log can hold it, since it follows from an attempt that is only now under way.
    fn boundary(&self) -> String {
        sha256_hex(format!("boundary {}", self.claim.task.attempt).as_bytes())
    }

    fn script(&self) -> Script {
        let settings = &self.order.settings;
        let minutes = settings
            .since
            .map(|since| since.duration().as_secs().div_ceil(60).to_string());
        Script::new("collect logs", include_str!("collect.sh"))
            .with("boundary", &self.boundary())
            .with("most", &settings.most_of_a_file().0.to_string())
            .with("lines", &sifter::most_lines(settings).to_string())
            .with("minutes", &minutes.unwrap_or_default())
    }

    /// With a `file`, the flow is that file alone, and else the script's output.
    async fn sift(&mut self, mut flow: Flow, file: &str) -> Result<(), Stop> {
        let boundary = self.boundary();
        let mut sifter = Sifter::new(&boundary, &self.order.settings, &self.claim.redactor);
        if !file.is_empty() {
            sifter.feed(format!("{boundary} file {file}\n").as_bytes());
        }
        while !sifter.is_done {
            let excerpts = match flow.next().await {
                Ok(Some(bytes)) => sifter.feed(&bytes),
                Ok(None) if !file.is_empty() => {
                    sifter.feed(format!("\n{boundary} end\n{boundary} done\n").as_bytes())
                }
                Ok(None) => sifter.interrupted("the shell ended early"),
                Err(cause) => sifter.interrupted(&cause),
            };
            for excerpt in excerpts {
                self.add(excerpt).await?;
            }
        }
        Ok(())
    }

    async fn add(&mut self, excerpt: Excerpt) -> Result<(), Stop> {
        self.files
            .extend(excerpt.text.as_ref().map(|_| excerpt.file.clone()));
        self.gaps.extend(
            excerpt
                .missing
                .as_ref()
                .map(|reason| format!("{}: {reason}", excerpt.file)),
        );
        self.output.write(&excerpt).await
    }

    /// Adds a file that is small enough to have been held whole, or why there is none.
    async fn add_whole(&mut self, file: &str, content: Result<String, String>) -> Result<(), Stop> {
        let (file, redactor) = (file.to_owned(), &self.claim.redactor);
        let text = match content {
            Ok(text) => sifter::without_keys(&text, &mut 0),
            Err(reason) => {
                return self
                    .add(Excerpt {
                        file,
                        text: None,
                        missing: Some(redactor.line(&reason)),
                    })
                    .await;
            }
        };
        for lines in text.split_inclusive('\n').collect::<Vec<_>>().chunks(1000) {
            self.add(Excerpt {
                file: file.clone(),
                text: Some(redactor.log(&lines.concat())),
                missing: None,
            })
            .await?;
        }
        Ok(())
    }
}
