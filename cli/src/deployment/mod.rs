//! The folder that `muster init` makes. Each of its sub-folders goes to another machine or person.

mod authority;
mod installer;
mod tls;

use std::fs::File;
use std::path::{Path, PathBuf};

use muster_bus::{Bus, During, Endpoint};
use muster_messages::permission::Party;
use serde_json::Value;

pub(crate) use authority::{Authority, Issued, name_of};
pub(crate) use installer::Installer;

use crate::error::{Error, Result, with_file};
use crate::state::make_private;

const AGENT_DAYS: u16 = 730;
const PERSON_DAYS: u16 = 365;
const AUTHORITY: &str = "authority/authority.json";

/// An open deployment. Only one process at a time has it.
pub(crate) struct Deployment {
    folder: PathBuf,
    pub(crate) authority: Authority,
    _lock: File,
}

impl Deployment {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let absent = || {
            Error::bad_input(format!(
                "{} is no deployment; run `muster init`, or give --deployment",
                folder.display()
            ))
        };
        Self::open_or_make(
            folder
                .join(AUTHORITY)
                .exists()
                .then_some(folder)
                .ok_or_else(absent)?,
            || Err(absent()),
        )
    }

    pub(crate) fn open_or_make(
        folder: &Path,
        generate: impl FnOnce() -> Result<Authority>,
    ) -> Result<Self> {
        make_private(&folder.join("authority"))?;
        let (lock, path) = (folder.join("authority/lock"), folder.join(AUTHORITY));
        let _lock = File::create(&lock)
            .and_then(|file| file.lock().map(|()| file))
            .map_err(with_file(&lock))?;
        // A parser's message could quote a key.
        let damaged = |_| {
            Error::bad_input(format!(
                "{} is damaged; restore it from a backup",
                path.display()
            ))
        };
        let authority = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => generate()?,
            read => serde_json::from_slice(&read.map_err(with_file(&path))?).map_err(damaged)?,
        };
        Ok(Self {
            folder: folder.canonicalize().map_err(with_file(folder))?,
            authority,
            _lock,
        })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn write(&self, name: &str, content: &str) -> Result<()> {
        let path = self.path(name);
        make_private(path.parent().unwrap_or(&self.folder))?;
        muster_bus::write_private(&path, content.as_bytes()).map_err(with_file(&path))
    }

    pub(crate) fn save(&self) -> Result<()> {
        self.write(
            AUTHORITY,
            &serde_json::to_string_pretty(&self.authority).expect("it is plain data"),
        )?;
        self.write("nats/accounts.conf", &self.authority.accounts_conf())
    }

    /// Gives NATS a new certificate. Its configuration is written once, and is then the user's.
    pub(crate) fn furnish_nats(&self) -> Result<()> {
        let Authority {
            ca, hosts, port, ..
        } = &self.authority;
        let server = tls::server(ca, hosts.iter().map(ToString::to_string).collect())?;
        // One file, so that the two never belong to different runs.
        self.write("nats/server.pem", &(server.certificate + &server.key))?;
        self.write("users/ca.crt", &ca.certificate)?;
        if self.path("nats/nats.conf").exists() {
            return Ok(());
        }
        let [pem, store, accounts] = ["server.pem", "store", "accounts"]
            .map(|name| Value::from(self.path("nats").join(name).to_string_lossy()));
        let conf = format!(
            "# If this folder is moved, change the paths.\nport: {port}\n\
            # A login carries its permissions.\nmax_control_line: 65536\ntls {{\n  cert_file: {pem}\n  key_file: {pem}\n  timeout: 10\n}}\n\
             jetstream {{\n  store_dir: {store}\n  sync_interval: always\n}}\nresolver {{\n  type: full\n  dir: {accounts}\n}}\n\
             include \"accounts.conf\"\n"
        );
        self.write("nats/nats.conf", &conf)
    }

    /// Where these parties' credentials usually go.
    fn file_of(parties: &[Party]) -> String {
        match parties {
            [Party::Coordinator] => "coordinator/coordinator.creds".to_owned(),
            [Party::Operator(_) | Party::Subscriber(_)] => {
                format!("users/{}.creds", name_of(parties))
            }
            _ => format!("agents/{}.creds", name_of(parties)),
        }
    }

    /// Returns the file, and when it expires.
    pub(crate) fn enroll(
        &mut self,
        parties: Vec<Party>,
        days: Option<u16>,
        allow: Vec<String>,
        out: Option<&Path>,
    ) -> Result<(PathBuf, jiff::Timestamp)> {
        let (name, is_person) = (
            Self::file_of(&parties),
            matches!(parties[..], [Party::Operator(_) | Party::Subscriber(_)]),
        );
        let (text, expires) = self.authority.issue(
            parties,
            days.unwrap_or(if is_person { PERSON_DAYS } else { AGENT_DAYS }),
            allow,
        )?;
        // The record comes first, or there could be credentials that can't be revoked.
        self.save()?;
        match out {
            Some(path) => {
                muster_bus::write_private(path, text.as_bytes()).map_err(with_file(path))?
            }
            None => self.write(&name, &text)?,
        }
        Ok((
            out.map_or_else(|| self.path(&name), Path::to_owned),
            expires,
        ))
    }

    /// Gives the running server the accounts as they are now. It keeps them, and ends revoked connections.
    pub(crate) async fn push(&self, servers: Option<Endpoint>) -> Result<()> {
        const OPERATION: &str = "update NATS's accounts";
        self.write("authority/system.creds", &self.authority.system_creds())?;
        let usual = || {
            Ok::<_, Error>(vec![
                self.authority
                    .url()
                    .parse()
                    .map_err(with_file(&self.path(AUTHORITY)))?,
            ])
        };
        let endpoint = Endpoint {
            servers: servers.map_or_else(usual, |given| Ok(given.servers))?,
            creds: Some(self.path("authority/system.creds")),
            enrolled_ca: Some(self.authority.ca.certificate.clone()),
            ..Endpoint::default()
        };
        let bus = Bus::connect(&endpoint, "muster revoke").await?;
        for account in self.authority.accounts() {
            let reply = bus
                .client()
                .request("$SYS.REQ.CLAIMS.UPDATE", account.into())
                .await
                .during(OPERATION)?;
            let reply: Value = serde_json::from_slice(&reply.payload).during(OPERATION)?;
            reply
                .get("data")
                .ok_or_else(|| reply["error"]["description"].to_string())
                .during(OPERATION)?;
        }
        Ok(())
    }
}
