//! Finds the software that is to replace a host's own, and stages it there.

use std::collections::BTreeMap;
use std::time::Duration;

use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};

use super::host_source::{HostSource, is_for_kubernetes_only};
use super::installation::{Installation, Program};
use super::manager::Manager;
use super::new_file::{NewFile, Origin};
use super::packages::Chosen;
use super::repository::{Repository, Route};
use super::space::Needs;
use super::{DIRECTORY, INSTALLER, Request, apt, binaries, dnf};
use crate::host::{Remote, Script};
use crate::runtime::{Abort, Claim};
use crate::version;

/// Long enough for a small board to unpack the new packages and to pack the old ones.
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);

/// Another version of a host's programs. Its files are verified, as far as that needs no upload.
pub(crate) struct Replacement {
    installation: Installation,
    version: String,
    /// The new software, and for dnf the old packages too.
    files: Vec<NewFile>,
    needs: Needs,
    /// The host's source of packages, if it has to move to another minor version.
    switched: Option<HostSource>,
    /// The host's file with the repository's expired key, and the renewed key.
    renewed_key: Option<(String, String)>,
}

/// The new software on a host.
pub(crate) struct Staged {
    /// A path at which the new kubelet can be run before it is installed.
    pub(crate) kubelet: String,
}

impl Replacement {
    /// Finds the version in the form that the host uses. It changes nothing on the host.
    pub(crate) async fn find(
        request: Request<'_>,
        host: &mut Remote,
        installation: &Installation,
    ) -> Result<Self, Failure> {
        let mut replacement = Self {
            installation: installation.clone(),
            version: request.version.to_owned(),
            files: Vec::new(),
            needs: Needs {
                state: 0,
                programs: 0,
            },
            switched: None,
            renewed_key: None,
        };
        match installation.manager {
            Some(manager) => Box::pin(replacement.add_packages(request, host, manager)).await?,
            None => Box::pin(replacement.add_binaries(request)).await?,
        }

        // An upload is copied before it is deleted.
        let largest = replacement.files.iter().map(|file| file.size).max();
        replacement.needs.state = replacement.needs.state.saturating_add(largest.unwrap_or(0));
        Ok(replacement)
    }

    async fn add_binaries(&mut self, request: Request<'_>) -> Result<(), Failure> {
        for program in &self.installation.programs {
            let file = binaries::find(request, program.name, program.staged_path()).await?;
            self.files.push(file);
        }
        self.needs.programs = total(self.files.iter().map(|file| file.size));
        Ok(())
    }

    async fn add_packages(
        &mut self,
        request: Request<'_>,
        host: &mut Remote,
        manager: Manager,
    ) -> Result<(), Failure> {
        let programs = &self.installation.programs;
        let minor = version::minor(request.version).unwrap_or_default();
        let source = HostSource::choose(&self.installation.sources, minor);
        let (route, is_hosts_repository) = Route::choose(request, source);
        let own_source = source.filter(|_| is_hosts_repository);
        let keyring = own_source.and_then(|source| source.keyring.as_deref());
        let repository = Repository {
            request,
            route,
            manager,
            minor,
            keyring,
        };

        let version = request.version.trim_start_matches('v');
        let wanted: Vec<_> = programs
            .iter()
            .map(|it| format!("{}={version}", it.name))
            .collect();
        let chosen = choose(repository, host, &wanted).await?;
        self.files = chosen.files(repository, "new").await?;

        // The old packages of apt are packed from the installed files. rpm has no way to do that.
        let mut packed = 0;
        match manager {
            Manager::Apt => packed = total(programs.iter().map(|program| program.size)),
            Manager::Dnf => self
                .files
                .extend(find_old(repository, host, programs).await?),
        }

        // The programs are unpacked once to be tried, and once to be installed.
        self.needs = Needs {
            state: total(self.files.iter().map(|file| file.size).chain([packed])),
            programs: chosen.installed_size().saturating_mul(2),
        };
        self.switched = source.filter(|source| source.minor != minor).cloned();
        let renewable = keyring.filter(|path| is_for_kubernetes_only(path));
        self.renewed_key = renewable.map(str::to_owned).zip(chosen.key);
        Ok(())
    }

    /// Returns the checks that the version is available, and that the host has room for it.
    pub(crate) fn checks(&self) -> Vec<Check> {
        let Self {
            installation,
            version,
            ..
        } = self;
        let message = format!(
            "{} {version} are available as {installation}",
            installation.names()
        );

        let mut checks = vec![Check::passed(Code::KUBERNETES_DOWNLOAD, message)];
        checks.extend(installation.space.check(self.needs, &installation.kubelet));
        checks
    }

    /// Describes [`Self::stage`], for a dry run.
    pub(crate) fn describe_stage(&self) -> String {
        let Self {
            installation,
            version,
            ..
        } = self;
        let is_uploaded = |file: &NewFile| matches!(file.origin, Origin::Agent(_));
        let verb = if self.files.iter().all(is_uploaded) {
            "upload"
        } else {
            "have the host download from its own mirror"
        };

        format!(
            "{verb} {} {version} as {installation}, and keep a copy of the old ones",
            installation.names()
        )
    }

    /// Describes the change of the host's repository, if there is one.
    pub(crate) fn describe_switch(&self) -> Option<String> {
        let HostSource { file, minor, .. } = self.switched.as_ref()?;
        Some(format!(
            "switch the repository in {file} from v1.{minor} to {}",
            self.minor()
        ))
    }

    /// Puts the new software, a copy of the old, and [`INSTALLER`] on the host.
    ///
    /// It replaces an earlier copy of the old software, so no rollback may be pending.
    pub(crate) async fn stage(&self, claim: &Claim, host: &mut Remote) -> Result<Staged, Abort> {
        for file in &self.files {
            file.deliver(claim, host).await?;
        }

        let (_, key) = self.renewed_key.clone().unwrap_or_default();
        let script = self
            .script("stage the new software", include_str!("stage.sh"))
            .within(TIME_LIMIT)
            .with("key", &key)
            .with("installer_path", INSTALLER)
            .with("installer", &self.installer().text());
        let reply = host.run(&script).await?;

        for name in ["kubeadm", "kubelet"] {
            let reported = reply.text(name);
            if reported.rsplit(' ').next() != Some(&self.version) {
                return Err(Abort::Failed(Failure::new(
                    Code::KUBERNETES_CHECKSUM,
                    format!(
                        "the new {name} does not report {} on the host: {reported}",
                        self.version
                    ),
                    "check that the source has the original release for the host's CPU",
                )));
            }
        }
        Ok(Staged {
            kubelet: reply.text("staged_kubelet"),
        })
    }

    fn installer(&self) -> Script {
        let switched = self.switched.as_ref();
        let old_minor = switched.map(|source| format!("v1.{}", source.minor));

        self.script("install the new software", include_str!("installer.sh"))
            .with("source_file", switched.map_or("", |source| &source.file))
            .with("old_minor", &old_minor.unwrap_or_default())
            .with("new_minor", &self.minor())
    }

    /// Returns a script that starts with `programs.sh`, and has its inputs.
    fn script(&self, purpose: &'static str, body: &'static str) -> Script {
        let format = self.installation.manager.map(Manager::format);
        let keyring = self.renewed_key.as_ref().map(|(file, _)| file.as_str());

        let script = Script::new(purpose, include_str!("programs.sh"))
            .followed_by(body)
            .with("directory", DIRECTORY)
            .with("format", format.unwrap_or_default())
            .with("keyring", keyring.unwrap_or_default())
            .with("kubectl", "");
        let programs = self.installation.programs.iter();
        programs.fold(script, |script, program| {
            script.with(program.name, &program.path)
        })
    }

    fn minor(&self) -> String {
        format!("v1.{}", version::minor(&self.version).unwrap_or_default())
    }
}

async fn choose(
    repository: Repository<'_>,
    host: &mut Remote,
    wanted: &[String],
) -> Result<Chosen, Failure> {
    match repository.manager {
        Manager::Apt => apt::choose(repository, host, wanted).await,
        Manager::Dnf => dnf::choose(repository, host, wanted).await,
    }
}

/// Finds the installed packages in the repositories of their own minor versions.
async fn find_old(
    new: Repository<'_>,
    host: &mut Remote,
    programs: &[Program],
) -> Result<Vec<NewFile>, Failure> {
    let mut wanted = BTreeMap::<u32, Vec<String>>::new();
    for program in programs {
        let version = program.package.as_ref().map_or("", |it| &it.version);
        let of_minor = wanted.entry(version::minor(version).unwrap_or_default());
        of_minor
            .or_default()
            .push(format!("{}={version}", program.name));
    }

    let without_rollback = |mut failure: Failure| {
        failure.message = format!(
            "a rollback needs the installed packages, but {}",
            failure.message
        );
        failure
    };
    let mut files = Vec::new();
    for (minor, wanted) in wanted {
        let old = Repository { minor, ..new };
        let chosen = choose(old, host, &wanted).await.map_err(without_rollback)?;
        files.extend(chosen.files(old, "old").await.map_err(without_rollback)?);
    }
    Ok(files)
}

fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}
