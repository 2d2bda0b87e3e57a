//! The flags that say where NATS is and how to log in. Their variables are those of the stock `nats` CLI.

use std::path::PathBuf;

use muster_bus::{Endpoint, Enrolment};
use muster_messages::document::decode;
use muster_messages::value::CredentialName;

use crate::error::{Error, Result, with_file};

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
    /// What Muster added to the credentials file, if Muster made it.
    pub(crate) fn enrolment(&self) -> Result<Option<Enrolment>> {
        let Some(path) = &self.creds else {
            return Ok(None);
        };
        let unusable =
            |cause: String| Error::bad_input(format!("could not use {}: {cause}", path.display()));
        let enrolment = Enrolment::within(&decode(&std::fs::read(path).map_err(with_file(path))?));
        match enrolment.map_err(|error| unusable(error.to_string()))? {
            Some(Enrolment { expires, .. }) if expires < jiff::Timestamp::now() => Err(unusable(
                format!("it expired at {expires}; `muster enroll` makes a new one"),
            )),
            enrolment => Ok(enrolment),
        }
    }

    /// The service's address; `None` means embedded.
    pub(crate) fn endpoint(&self) -> Result<Option<Endpoint>> {
        let (enrolled_url, enrolled_ca, enrolled_domain) = match self.enrolment()? {
            Some(Enrolment {
                nats, ca, domain, ..
            }) => (Some(nats), Some(ca), domain),
            None => (None, None, None),
        };
        let Some(urls) = self
            .nats
            .clone()
            .filter(|urls| !urls.trim().is_empty())
            .or(enrolled_url)
        else {
            return Ok(None);
        };
        // The URL may hold a password, so the message does not repeat it.
        let malformed = |_| {
            Error::bad_input(
                "--nats (NATS_URL) is not a NATS address; write it as nats://HOST:4222",
            )
        };
        let servers = urls
            .split(',')
            .map(|url| url.trim().parse())
            .collect::<std::result::Result<_, _>>()
            .map_err(malformed)?;
        for path in [&self.nkey, &self.tlsca, &self.tlscert, &self.tlskey]
            .into_iter()
            .flatten()
        {
            std::fs::File::open(path).map_err(with_file(path))?;
        }
        Ok(Some(Endpoint {
            servers,
            enrolled_ca,
            creds: self.creds.clone(),
            nkey: self.nkey.clone(),
            ca: self.tlsca.clone(),
            identity: self.tlscert.clone().zip(self.tlskey.clone()),
            domain: self
                .js_domain
                .as_ref()
                .map(ToString::to_string)
                .or(enrolled_domain),
            inbox: None,
        }))
    }
}
