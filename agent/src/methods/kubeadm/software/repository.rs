//! Reads the package repository of one minor version, through the agent or through the host.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster_messages::cluster_op::{Freshness, SourceFile};
use muster_messages::failure::{Code, Failure};

use super::Request;
use super::host_source::HostSource;
use super::manager::Manager;
use super::new_file::Origin;
use crate::artifacts::{JobSources, OFFICIAL_PACKAGES};
use crate::host::{Remote, Script};
use crate::runtime::run_blocking;

/// The path below pkgs.k8s.io at which the repositories are.
const CHANNEL: &str = "core:/stable:";

/// The largest key or index. Those of pkgs.k8s.io have a tenth of this.
const MAX_INDEX_BYTES: usize = 512 * 1024;

/// How long a host may take to download one of those.
const TIME_LIMIT: Duration = Duration::from_secs(3 * 60);

/// Who downloads a host's packages.
#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    /// The agent, from the job's mirror or from pkgs.k8s.io.
    Agent,
    /// The host, from the mirror in its own sources. An agent never opens a URL that a host names.
    Host(&'a HostSource),
}

impl<'a> Route<'a> {
    /// Returns the route, and whether it leads to the same repository as the host's `source`.
    pub(super) fn choose(request: Request<'_>, source: Option<&'a HostSource>) -> (Self, bool) {
        let mirror = JobSources::of(&request.claim.task.work).and_then(|it| it.packages);
        let channel = format!("{}/{CHANNEL}", mirror.unwrap_or(OFFICIAL_PACKAGES));

        match source {
            Some(source) if source.channel == channel => (Self::Agent, true),
            Some(source) if mirror.is_none() => (Self::Host(source), true),
            _ => (Self::Agent, false),
        }
    }
}

/// The repository of one minor version.
#[derive(Clone, Copy)]
pub(super) struct Repository<'a> {
    pub(super) request: Request<'a>,
    pub(super) route: Route<'a>,
    pub(super) manager: Manager,
    pub(super) minor: u32,
    /// The host's file with the key, if this is the repository in the host's own sources.
    pub(super) keyring: Option<&'a str>,
}

impl Repository<'_> {
    /// Returns how messages name it.
    pub(super) fn title(&self) -> String {
        format!("the package repository of Kubernetes v1.{}", self.minor)
    }

    /// Returns the present content of a key or an index.
    pub(super) async fn read(&self, host: &mut Remote, path: &str) -> Result<Vec<u8>, Failure> {
        let content = match self.locate(path, None).await? {
            Origin::Agent(file) => {
                let content = run_blocking(move || muster_fetch::read_small(&file.path)).await;
                content.map_err(|error| self.unusable(path, &error.to_string()))?
            }
            Origin::Mirror { url, .. } => self.read_on_host(host, path, &url).await?,
        };

        if content.len() > MAX_INDEX_BYTES {
            return Err(self.unusable(path, "it is larger than 512 KiB"));
        }
        Ok(content)
    }

    /// Returns where the host gets a file. If that is the agent, it downloads the file first.
    pub(super) async fn locate(
        &self,
        path: &str,
        sha256: Option<String>,
    ) -> Result<Origin, Failure> {
        let path = format!("v1.{}/{}/{path}", self.minor, self.manager.format());
        if let Route::Host(source) = self.route {
            let url = format!("{}/{path}", source.channel);
            return Ok(Origin::Mirror { url, sha256 });
        }

        let Request {
            artifacts, claim, ..
        } = self.request;
        let file = SourceFile::Repository(format!("{CHANNEL}/{path}"));
        let freshness = sha256.map_or(Freshness::Latest, Freshness::Sha256);
        let cached = artifacts.kubernetes(claim, &file, &freshness).await?;
        Ok(Origin::Agent(cached))
    }

    async fn read_on_host(
        &self,
        host: &mut Remote,
        path: &str,
        url: &str,
    ) -> Result<Vec<u8>, Failure> {
        let script = Script::new("read the host's mirror", include_str!("download.sh"))
            .followed_by(include_str!("read_mirror.sh"))
            .within(TIME_LIMIT)
            .with("url", url)
            .with("limit", &(MAX_INDEX_BYTES + 1).to_string());
        let reply = host.run(&script).await?;

        match reply
            .get("content")
            .map(|text| BASE64_STANDARD.decode(text))
        {
            Some(Ok(content)) => Ok(content),
            _ => Err(self.unusable(path, reply.get("error").unwrap_or("it is empty"))),
        }
    }

    fn unusable(&self, path: &str, cause: &str) -> Failure {
        let place = match self.route {
            Route::Agent => self.title(),
            Route::Host(source) => format!("{} on the mirror in {}", self.title(), source.file),
        };
        Failure::new(
            Code::KUBERNETES_DOWNLOAD,
            format!("could not read {path} of {place}: {cause}"),
            "set --package-mirror to a mirror of pkgs.k8s.io that an agent can reach",
        )
    }
}
