//! The directory that `muster init` creates. Each subdirectory goes to another machine or person.
//!
//! | Subdirectory | Content |
//! |---|---|
//! | `authority/` | The root keys, the record of issued credentials, and the SSH keys that were generated for sites |
//! | `nats/` | The server's configuration and certificate |
//! | `coordinator/`, `agents/`, `users/` | Credentials. `coordinator/` also has the list of enrolled sites |

mod accounts;
mod authority;
mod renewal;
mod sites;
mod tls;
mod usage;
mod websocket;

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use muster_bus::{Bus, During, Endpoint};
use muster_messages::access::User;
use muster_messages::permission::Party;
use muster_messages::value::{Address, SiteName};
use serde_json::Value;

use self::accounts::Account;
use self::authority::{Authority, Credential, is_person};
pub use self::authority::{Issued, credential_name, permissions_config, user_permissions_config};
pub use self::renewal::{RenewalRequest, Revoked};
pub use self::usage::Usage;
pub use self::websocket::Transport;
use crate::error::{Error, Result, with_file};
use crate::files::{create_private_dir, write_private};

const AUTHORITY_FILE: &str = "authority/authority.json";
const SYSTEM_CREDS_FILE: &str = "authority/system.creds";
const SERVER_CONFIG_FILE: &str = "nats/nats.conf";
const DEFAULT_HOSTS: [&str; 2] = ["127.0.0.1", "localhost"];
const DEFAULT_PORT: u16 = 4222;

/// An open deployment. It is locked, so that only one process at a time changes it.
///
/// A credential is recorded on disk before it is handed out, so that each one can be revoked.
pub struct Deployment {
    directory: PathBuf,
    authority: Authority,
    _lock: File,
}

impl Deployment {
    /// Opens the deployment in `directory`.
    pub fn open(directory: &Path) -> Result<Self> {
        let missing = || Error::NoDeployment(directory.to_owned());
        if !directory.join(AUTHORITY_FILE).exists() {
            return Err(missing());
        }
        Self::open_or_else(directory, || Err(missing()))
    }

    /// Creates a deployment, or opens the one in `directory`, and gives NATS a new certificate.
    ///
    /// The certificate covers `hosts` and all earlier names, which existing credentials dial. New
    /// credentials dial the first of `hosts`. The port of an existing deployment can't be changed.
    pub fn init(directory: &Path, hosts: &[Address], port: Option<u16>) -> Result<Self> {
        let mut deployment = Self::open_or_else(directory, || {
            let loopback = DEFAULT_HOSTS.iter().flat_map(|host| host.parse()).collect();
            Authority::generate(loopback, port.unwrap_or(DEFAULT_PORT))
        })?;

        let authority = &mut deployment.authority;
        if port.is_some_and(|port| port != authority.port) {
            return Err(Error::PortDiffers(authority.port));
        }
        authority.hosts.retain(|earlier| !hosts.contains(earlier));
        authority.hosts = [hosts, &authority.hosts].concat();
        // NATS loads an account only if it is newer, and an upgrade may have changed its exports.
        authority.accounts.mark_revised();

        deployment.save()?;
        deployment.write_server_certificate()?;
        // The configuration is written once, and then belongs to the user.
        if !deployment.path(SERVER_CONFIG_FILE).exists() {
            deployment.write(SERVER_CONFIG_FILE, &deployment.server_config())?;
        }
        Ok(deployment)
    }

    fn open_or_else(
        directory: &Path,
        generate: impl FnOnce() -> Result<Authority>,
    ) -> Result<Self> {
        create_private_dir(&directory.join("authority"))?;
        let lock_path = directory.join("authority/lock");
        let lock = File::create(&lock_path).map_err(with_file(&lock_path))?;
        lock.lock().map_err(with_file(&lock_path))?;

        let path = directory.join(AUTHORITY_FILE);
        let authority = match std::fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|_| Error::Damaged(path))?,
            Err(error) if error.kind() == ErrorKind::NotFound => generate()?,
            Err(error) => return Err(Error::File(path, error)),
        };

        Ok(Self {
            directory: directory.canonicalize().map_err(with_file(directory))?,
            authority,
            _lock: lock,
        })
    }

    /// Returns the absolute path of a file in the deployment.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Returns the URL of NATS's own port.
    pub fn url(&self) -> String {
        self.authority.url()
    }

    /// Returns the record of every credential, oldest first.
    pub fn issued(&self) -> &[Issued] {
        &self.authority.issued
    }

    /// Replaces a file in the deployment. Only its owner can read it.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path(name);
        create_private_dir(path.parent().unwrap_or(&self.directory))?;
        write_private(&path, text)
    }

    /// Issues one credential for all of `parties`, and returns its file and when it expires.
    ///
    /// The file is `out`, or else in the deployment. `allow` lists the address ranges that a site
    /// may connect to; if it is empty, a renewal keeps the earlier ones.
    pub fn enroll(
        &mut self,
        parties: Vec<Party>,
        days: Option<u16>,
        allow: Vec<String>,
        out: Option<&Path>,
    ) -> Result<(PathBuf, Timestamp)> {
        let default_file = default_credentials_file(&parties);
        let credential = self.authority.issue(parties, days, allow)?;
        self.save_credential(&credential, out, &default_file)
    }

    /// Does the same as [`Deployment::enroll`], for a person or program with a role and a scope.
    ///
    /// [`Deployment::revoke`] knows the credential as an operator's.
    pub fn enroll_user(
        &mut self,
        user: &User,
        days: Option<u16>,
        out: Option<&Path>,
    ) -> Result<(PathBuf, Timestamp)> {
        let default_file = default_credentials_file(&[Party::Operator(user.name.clone())]);
        let credential = self.authority.issue_to_user(user, days)?;
        self.save_credential(&credential, out, &default_file)
    }

    /// Stores the record of a new credential, and then writes its file.
    fn save_credential(
        &self,
        credential: &Credential,
        out: Option<&Path>,
        default_file: &str,
    ) -> Result<(PathBuf, Timestamp)> {
        self.save()?;

        let path = match out {
            Some(path) => {
                write_private(path, &credential.text)?;
                path.to_owned()
            }
            None => {
                self.write(default_file, &credential.text)?;
                self.path(default_file)
            }
        };
        Ok((path, credential.expires))
    }

    /// Issues a credential for each site and its address ranges, and returns their texts in order.
    pub fn enroll_sites(
        &mut self,
        sites: impl IntoIterator<Item = (SiteName, Vec<String>)>,
        days: Option<u16>,
    ) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for (site, allow) in sites {
            let credential = self.authority.issue(vec![Party::Site(site)], days, allow)?;
            texts.push(credential.text);
        }

        self.save()?;
        Ok(texts)
    }

    /// Revokes each credential that covers all of `parties`, and returns how many there are.
    ///
    /// A running server learns of it only from [`Deployment::push_accounts`].
    pub fn revoke(&mut self, parties: &[Party], keep_latest: bool) -> Result<usize> {
        let revoked = self.authority.revoke(parties, keep_latest)?;
        self.save()?;
        Ok(revoked)
    }

    /// Sends the accounts to the running server, which stores them and drops revoked connections.
    ///
    /// Only the addresses of `server` are used. The default is the deployment's own URL.
    pub async fn push_accounts(&self, server: Option<Endpoint>) -> Result<()> {
        const OPERATION: &str = "update NATS's accounts";

        let accounts = &self.authority.accounts;
        let bus = self.connect_as_system(server).await?;

        let revocations = self.authority.revocations();
        for account in Account::ALL {
            let jwt = accounts.jwt(account, &revocations);
            let reply = bus
                .client()
                .request("$SYS.REQ.CLAIMS.UPDATE", jwt.into())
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

    /// Connects with short-lived credentials of NATS's system account.
    async fn connect_as_system(&self, server: Option<Endpoint>) -> Result<Bus> {
        let credentials = self.authority.accounts.system_credentials();
        self.write(SYSTEM_CREDS_FILE, &credentials)?;
        self.connect(server, SYSTEM_CREDS_FILE, "muster revoke")
            .await
    }

    /// Connects to `server`, or else to the deployment's URL, with one of the deployment's files.
    async fn connect(&self, server: Option<Endpoint>, creds: &str, name: &str) -> Result<Bus> {
        let servers = match server {
            Some(endpoint) => endpoint.servers,
            None => {
                let source = self.path(AUTHORITY_FILE);
                vec![self.url().parse().map_err(with_file(&source))?]
            }
        };
        let endpoint = Endpoint {
            servers,
            creds: Some(self.path(creds)),
            enrolled_ca: Some(self.authority.ca.certificate.clone()),
            ..Endpoint::default()
        };
        Ok(Bus::connect(&endpoint, name).await?)
    }

    /// Stores the authority, and what the server and the coordinator load when they start.
    fn save(&self) -> Result<()> {
        let authority = &self.authority;
        let json = serde_json::to_string_pretty(authority).expect("it is plain data");
        self.write(AUTHORITY_FILE, &json)?;

        let accounts = authority.accounts.server_config(&authority.revocations());
        self.write("nats/accounts.conf", &accounts)?;
        self.write_sites_file()
    }

    fn write_server_certificate(&self) -> Result<()> {
        let Authority { ca, hosts, .. } = &self.authority;
        let hosts = hosts.iter().map(ToString::to_string).collect();
        let server = tls::issue_server_certificate(ca, hosts)?;

        // In one file, the certificate and the key always belong together.
        self.write("nats/server.pem", &(server.certificate + &server.key))?;
        self.write("users/ca.crt", &ca.certificate)
    }

    /// Returns a path as a JSON string, which is also a string in NATS's configuration.
    fn quoted_path(&self, name: &str) -> Value {
        self.path(name).to_string_lossy().into()
    }

    fn server_config(&self) -> String {
        format!(
            include_str!("nats.conf.in"),
            port = self.authority.port,
            pem = self.quoted_path("nats/server.pem"),
            store = self.quoted_path("nats/store"),
            accounts = self.quoted_path("nats/accounts"),
        )
    }
}

fn default_credentials_file(parties: &[Party]) -> String {
    if parties == [Party::Coordinator] {
        "coordinator/coordinator.creds".to_owned()
    } else if is_person(parties) {
        format!("users/{}.creds", credential_name(parties))
    } else {
        format!("agents/{}.creds", credential_name(parties))
    }
}
