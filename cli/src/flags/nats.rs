//! The flags that say where NATS is and how to log in.
//!
//! Their environment variables are those of the stock `nats` CLI.

use std::fs::File;
use std::path::PathBuf;

use jiff::Timestamp;
use muster_bus::{Endpoint, Enrolment};
use muster_messages::value::CredentialName;

use crate::error::{Error, Result, with_file};
use crate::input::read_text;

/// The flags that say where NATS is and how to log in.
#[derive(clap::Args)]
pub(crate) struct NatsFlags {
    /// The NATS server of a running Muster service [default: the one in --creds]
    #[arg(
        long,
        global = true,
        env = "NATS_URL",
        hide_env_values = true,
        value_name = "URL"
    )]
    nats: Option<String>,
    /// The credentials file for that server
    #[arg(long, global = true, env = "NATS_CREDS", value_name = "FILE")]
    creds: Option<PathBuf>,
    /// A file with an NKey's seed, in place of that
    #[arg(
        long,
        global = true,
        env = "NATS_NKEY",
        value_name = "FILE",
        hide_short_help = true
    )]
    nkey: Option<PathBuf>,
    /// The CA of the server's certificate [default: the one in --creds, else the system's]
    #[arg(
        long,
        global = true,
        env = "NATS_CA",
        value_name = "FILE",
        hide_short_help = true
    )]
    tlsca: Option<PathBuf>,
    /// A client certificate for the server
    #[arg(
        long,
        global = true,
        env = "NATS_CERT",
        value_name = "FILE",
        hide_short_help = true,
        requires = "tlskey"
    )]
    tlscert: Option<PathBuf>,
    /// Its key
    #[arg(
        long,
        global = true,
        env = "NATS_KEY",
        value_name = "FILE",
        hide_short_help = true,
        requires = "tlscert"
    )]
    tlskey: Option<PathBuf>,
    /// JetStream's domain
    #[arg(
        long,
        global = true,
        env = "MUSTER_JS_DOMAIN",
        value_name = "NAME",
        hide_short_help = true
    )]
    pub(crate) js_domain: Option<CredentialName>,
}

impl NatsFlags {
    /// Returns what Muster added to the credentials file, if Muster issued that file.
    pub(crate) fn enrollment(&self) -> Result<Option<Enrolment>> {
        let Some(path) = &self.creds else {
            return Ok(None);
        };
        let enrollment = Enrolment::within(&read_text(path)?)
            .map_err(|error| Error::unusable_file(path, error))?;

        if let Some(Enrolment { expires, .. }) = &enrollment
            && *expires < Timestamp::now()
        {
            let cause = format!("it expired at {expires}; `muster enroll` makes a new one");
            return Err(Error::unusable_file(path, cause));
        }
        Ok(enrollment)
    }

    /// Returns the address of the running service, or `None` if no flag or credential names one.
    pub(super) fn endpoint(&self) -> Result<Option<Endpoint>> {
        let enrollment = self.enrollment()?;
        let urls = match (&self.nats, &enrollment) {
            (Some(urls), _) if !urls.trim().is_empty() => urls,
            (_, Some(enrollment)) => &enrollment.nats,
            _ => return Ok(None),
        };

        let mut endpoint = Endpoint {
            creds: self.creds.clone(),
            nkey: self.nkey.clone(),
            ca: self.tlsca.clone(),
            identity: self.tlscert.clone().zip(self.tlskey.clone()),
            domain: self.js_domain.as_ref().map(ToString::to_string),
            ..Endpoint::default()
        };
        for url in urls.split(',') {
            // A URL may hold a password, so the error does not quote it.
            let server = url.trim().parse().map_err(|_| {
                Error::bad_input(
                    "--nats (NATS_URL) is not a NATS address; write it as nats://HOST:4222",
                )
            })?;
            endpoint.servers.push(server);
        }
        if let Some(enrollment) = enrollment {
            endpoint.enrolled_ca = Some(enrollment.ca);
            endpoint.domain = endpoint.domain.or(enrollment.domain);
        }

        self.check_files()?;
        Ok(Some(endpoint))
    }

    /// Reports a file that can't be read as bad input, and not later as a failure to connect.
    fn check_files(&self) -> Result<()> {
        if let Some(path) = &self.nkey {
            read_text(path)?;
        }

        let paths = [&self.tlsca, &self.tlscert, &self.tlskey];
        for path in paths.into_iter().flatten() {
            File::open(path).map_err(with_file(path))?;
        }
        Ok(())
    }
}
