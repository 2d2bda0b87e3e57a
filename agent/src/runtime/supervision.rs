//! What an agent under `muster supervise` runs with: its binary, its credentials and its SSH keys.

use std::io;
use std::path::{Path, PathBuf};

use muster_bus::{CredentialInfo, Endpoint, Enrolment, Verifier, read_text};
use muster_messages::permission::Party;
use muster_supervisor::{Directory, Launch, Setup, State};
use parking_lot::Mutex;

/// Returns how the agent would connect with this credentials file. An error is the cause.
pub type EndpointBuilder = Box<dyn Fn(&Path) -> Result<Endpoint, String> + Send + Sync>;

/// The part of a supervised agent that lets jobs replace its binary and its credentials.
pub struct Supervision {
    pub(crate) directory: Directory,
    /// What this process runs with.
    pub(crate) setup: Setup,
    pub(crate) binary_sha256: String,
    pub(crate) credentials: CredentialsFile,
    /// The credential that the agent returns to if its trial fails.
    pub(super) confirmed_credential: CredentialInfo,
    /// The task whose change this process is trying, until that is confirmed.
    pub(crate) on_trial_for: Mutex<Option<String>>,
    /// Held by the one task that may change the agent.
    pub(crate) turn: tokio::sync::Mutex<()>,
    pub(crate) endpoint_for: EndpointBuilder,
    id: String,
}

impl Supervision {
    /// Returns `None` unless a supervisor has started this process, and `muster enroll` has issued
    /// the `installed` credentials to a site or a cluster.
    pub fn find(installed: &Path, endpoint_for: EndpointBuilder) -> io::Result<Option<Self>> {
        let Some(Launch {
            directory,
            is_trial,
            ..
        }) = Launch::of_this_process()?
        else {
            return Ok(None);
        };
        let Some(installed) = CredentialsFile::read(installed) else {
            return Ok(None);
        };

        // The supervisor has logged why a state can't be read, and has started the installed binary.
        let State {
            id,
            installed: installed_binary,
            current,
            trial,
            ..
        } = directory.load().unwrap_or_default();
        let trial = trial.filter(|_| is_trial);
        let setup = trial
            .as_ref()
            .map_or(&current, |trial| &trial.setup)
            .clone();

        let credentials_of = |setup: &Setup| {
            let name = setup.credentials.as_ref();
            let renewed = name.and_then(|name| CredentialsFile::read(&directory.secret(name)));
            match renewed {
                Some(renewed) if renewed.can_replace(&installed) => renewed,
                _ => installed.clone(),
            }
        };
        Ok(Some(Self {
            binary_sha256: setup.binary.clone().unwrap_or(installed_binary),
            credentials: credentials_of(&setup),
            confirmed_credential: credentials_of(&current).info,
            on_trial_for: Mutex::new(trial.map(|trial| trial.task)),
            turn: tokio::sync::Mutex::default(),
            endpoint_for,
            id,
            setup,
            directory,
        }))
    }

    /// Returns an ID that stays the same when the agent restarts.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the credentials to connect with: the renewed ones, unless the installed ones are newer.
    pub fn credentials_path(&self) -> &Path {
        &self.credentials.path
    }

    /// Returns the SSH keys that renewals have delivered, newest first.
    pub fn ssh_keys(&self) -> Vec<PathBuf> {
        let names = self.setup.ssh_keys.iter();
        let paths = names.map(|name| self.directory.secret(name));
        paths.filter(|path| path.exists()).collect()
    }
}

/// A credentials file that `muster enroll` or `muster agents renew` has issued to an agent.
#[derive(Clone)]
pub(crate) struct CredentialsFile {
    pub(crate) path: PathBuf,
    pub(crate) info: CredentialInfo,
    /// The public half of the deployment's root key.
    pub(crate) root: Verifier,
    parties: Vec<Party>,
}

impl CredentialsFile {
    pub(crate) fn read(path: &Path) -> Option<Self> {
        let text = read_text(path).ok()?;
        let enrollment = Enrolment::within(&text).ok()??;
        Some(Self {
            path: path.to_owned(),
            info: CredentialInfo::within(&text)?,
            root: enrollment.coordinator_key?.parse().ok()?,
            parties: enrollment.parties,
        })
    }

    /// Returns whether these credentials are for the same holder as `other`, and are not older.
    pub(crate) fn can_replace(&self, other: &Self) -> bool {
        self.parties == other.parties
            && self.root.to_string() == other.root.to_string()
            && self.info.issued >= other.info.issued
    }
}
