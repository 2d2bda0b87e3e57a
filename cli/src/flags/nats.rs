//! The flags that say where NATS is and how to log in.
//!
//! Their environment variables are those of the stock `nats` CLI.

use std::fs::File;
use std::path::PathBuf;

use clap::ArgMatches;
use jiff::Timestamp;
use muster_bus::{Endpoint, Enrolment, jwt_claims};
use muster_messages::access::User;
use muster_messages::document::Fields;
use muster_messages::permission::Party;
use muster_messages::value::CredentialName;
use serde::Serialize;
use serde_json::Value;

use super::parse::is_on_command_line;
use crate::display::Flag;
use crate::error::{Error, Result, with_file};
use crate::input::read_text;

/// The flags that say where NATS is and how to log in. A context saves them under the same names.
#[derive(clap::Args, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NatsFlags {
    /// NATS server of the Muster service [default: the one in --creds]
    #[arg(long, global = true, env = "NATS_URL", value_name = "URL")]
    #[serde(skip_serializing_if = "Option::is_none")]
    nats: Option<String>,
    /// Credentials file for the Muster service
    #[arg(long, global = true, env = "NATS_CREDS", value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) creds: Option<PathBuf>,
    /// File with an NKey seed, to log in to NATS without --creds
    #[arg(long, global = true, env = "NATS_NKEY", value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    nkey: Option<PathBuf>,
    /// CA certificate to verify the NATS server [default: the one in --creds, or else the system's]
    #[arg(long, global = true, env = "NATS_CA", value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    tlsca: Option<PathBuf>,
    /// TLS client certificate to present to the NATS server
    #[arg(
        long,
        global = true,
        env = "NATS_CERT",
        value_name = "FILE",
        requires = "tlskey"
    )]
    #[serde(skip_serializing_if = "Option::is_none")]
    tlscert: Option<PathBuf>,
    /// Private key for --tlscert
    #[arg(
        long,
        global = true,
        env = "NATS_KEY",
        value_name = "FILE",
        requires = "tlscert"
    )]
    #[serde(skip_serializing_if = "Option::is_none")]
    tlskey: Option<PathBuf>,
    /// JetStream domain, if your NATS server has one
    #[arg(long, global = true, env = "MUSTER_JS_DOMAIN", value_name = "NAME")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) js_domain: Option<CredentialName>,
    /// Subject prefix of your user on your own NATS server [default: the one in --creds]
    #[arg(
        long,
        global = true,
        env = "MUSTER_SUBJECT_PREFIX",
        value_name = "PREFIX"
    )]
    #[serde(skip_serializing_if = "Option::is_none")]
    subject_prefix: Option<User>,
}

impl NatsFlags {
    /// Reads the fields of a context in the configuration file.
    pub(super) fn read_from(fields: &mut Fields<'_>) -> Self {
        let mut path = |key| fields.optional::<String>(key).map(PathBuf::from);
        Self {
            creds: path("creds"),
            nkey: path("nkey"),
            tlsca: path("tlsca"),
            tlscert: path("tlscert"),
            tlskey: path("tlskey"),
            nats: fields.optional("nats"),
            js_domain: fields.optional("jsDomain"),
            subject_prefix: fields.optional("subjectPrefix"),
        }
    }

    /// Returns these flags without the values that come from environment variables.
    pub(super) fn without_variables(&self, matches: &ArgMatches) -> Self {
        let is_given = |id| is_on_command_line(matches, id);
        let has_certificate = is_given("tlscert") || is_given("tlskey");

        let all = self.clone();
        Self {
            nats: all.nats.filter(|_| is_given("nats")),
            creds: all.creds.filter(|_| is_given("creds")),
            nkey: all.nkey.filter(|_| is_given("nkey")),
            tlsca: all.tlsca.filter(|_| is_given("tlsca")),
            tlscert: all.tlscert.filter(|_| has_certificate),
            tlskey: all.tlskey.filter(|_| has_certificate),
            js_domain: all.js_domain.filter(|_| is_given("js_domain")),
            subject_prefix: all.subject_prefix.filter(|_| is_given("subject_prefix")),
        }
    }

    /// Returns these flags, with a context's values in place of those that are not given.
    pub(super) fn or(self, saved: Self) -> Self {
        Self {
            nats: self.url_flag().map(str::to_owned).or(saved.nats),
            creds: self.creds.or(saved.creds),
            nkey: self.nkey.or(saved.nkey),
            tlsca: self.tlsca.or(saved.tlsca),
            tlscert: self.tlscert.or(saved.tlscert),
            tlskey: self.tlskey.or(saved.tlskey),
            js_domain: self.js_domain.or(saved.js_domain),
            subject_prefix: self.subject_prefix.or(saved.subject_prefix),
        }
    }

    /// Returns the path of each file that these flags name.
    pub(crate) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let paths = [
            &mut self.creds,
            &mut self.nkey,
            &mut self.tlsca,
            &mut self.tlscert,
            &mut self.tlskey,
        ];
        paths.into_iter().flatten()
    }

    pub(super) fn has_half_of_certificate(&self) -> bool {
        self.tlscert.is_some() != self.tlskey.is_some()
    }

    /// Whether `--nats` holds a password or a token.
    pub(crate) fn has_login_in_url(&self) -> bool {
        self.url_flag().is_some_and(|urls| urls.contains('@'))
    }

    /// Returns these flags as a user would type them. A login in the URL becomes `LOGIN`.
    pub(super) fn to_arguments(&self) -> Vec<Flag> {
        let mut flags = Vec::new();
        if let Some(urls) = self.url_flag() {
            flags.push(Flag::new("--nats", hide_login(urls)));
        }
        for (name, path) in [
            ("--creds", &self.creds),
            ("--nkey", &self.nkey),
            ("--tlsca", &self.tlsca),
            ("--tlscert", &self.tlscert),
            ("--tlskey", &self.tlskey),
        ] {
            flags.extend(path.iter().map(|path| Flag::new(name, path.display())));
        }
        if let Some(domain) = &self.js_domain {
            flags.push(Flag::new("--js-domain", domain));
        }
        if let Some(user) = &self.subject_prefix {
            flags.push(Flag::new("--subject-prefix", user));
        }
        flags
    }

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
            let cause = format!("it expired at {expires}; issue a new one with `muster enroll`");
            return Err(Error::unusable_file(path, cause));
        }
        Ok(enrollment)
    }

    /// Returns whom the credentials are for, and fails if that is an agent or a coordinator.
    pub(crate) fn user_parties(&self) -> Result<Vec<Party>> {
        let enrollment = self.enrollment()?;
        let parties = enrollment.map_or_else(Vec::new, |enrollment| enrollment.parties);

        for party in &parties {
            if !party.is_user() {
                return Err(Error::bad_input(format!(
                    "these credentials are for {party}; use an operator's credentials, such as \
                     users/operator.creds in the deployment directory"
                )));
            }
        }
        Ok(parties)
    }

    /// Whether the credentials file lists `subject` among those that it may publish on.
    pub(crate) fn lists_subject(&self, subject: &str) -> bool {
        self.listed_subjects()
            .iter()
            .any(|listed| listed == subject)
    }

    /// Returns the user whose subjects the credentials allow, if that is known.
    pub(crate) fn verified_user(&self) -> Result<Option<User>> {
        let subjects = self.listed_subjects();
        let mut prefixes = subjects.iter().filter_map(|it| it.strip_suffix(".*"));
        let listed: Option<User> = prefixes.find_map(|prefix| prefix.parse().ok());

        match (listed, &self.subject_prefix) {
            (Some(listed), Some(given)) if listed != *given => Err(Error::bad_input(format!(
                "these credentials allow only the subject prefix {listed}; remove \
                 --subject-prefix (MUSTER_SUBJECT_PREFIX)"
            ))),
            (listed, given) => Ok(listed.or_else(|| given.clone())),
        }
    }

    /// Returns the same as [`Self::verified_user`], if that user is limited to some sites or clusters.
    pub(crate) fn limited_user(&self) -> Option<User> {
        let user = self.verified_user().ok()??;
        user.scope.is_limited().then_some(user)
    }

    /// Returns the subjects that the credentials file allows its user to publish on.
    fn listed_subjects(&self) -> Vec<String> {
        let text = self.creds.as_deref().and_then(|path| read_text(path).ok());
        let mut claims = text.as_deref().and_then(jwt_claims).unwrap_or_default();

        let allowed = claims.pointer_mut("/nats/pub/allow").map(Value::take);
        let subjects = allowed.and_then(|list| serde_json::from_value(list).ok());
        subjects.unwrap_or_default()
    }

    /// Returns the address of the running service, or `None` if no flag or credential names one.
    pub(crate) fn endpoint(&self) -> Result<Option<Endpoint>> {
        let enrollment = self.enrollment()?;
        let urls = match (self.url_flag(), &enrollment) {
            (Some(urls), _) => urls,
            (None, Some(enrollment)) => &enrollment.nats,
            (None, None) => return Ok(None),
        };

        let mut endpoint = Endpoint {
            creds: self.creds.clone(),
            nkey: self.nkey.clone(),
            ca: self.tlsca.clone(),
            identity: self.tlscert.clone().zip(self.tlskey.clone()),
            domain: self.js_domain.as_ref().map(ToString::to_string),
            ..Endpoint::default()
        };
        for url in urls.split(',').map(str::trim) {
            // A URL may hold a password, so the error does not quote it.
            let server = url.parse().map_err(|_| {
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

    /// Returns the value of `--nats`. An empty one counts as not given.
    fn url_flag(&self) -> Option<&str> {
        self.nats.as_deref().filter(|urls| !urls.trim().is_empty())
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

/// Replaces everything between the scheme and the last `@` with a placeholder.
fn hide_login(urls: &str) -> String {
    let Some((login, address)) = urls.rsplit_once('@') else {
        return urls.to_owned();
    };
    let scheme = match login.split_once("://") {
        Some((scheme @ ("tls" | "ws" | "wss"), _)) => scheme,
        _ => "nats",
    };
    format!("{scheme}://LOGIN@{address}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_login_is_shown() {
        for (urls, shown) in [
            ("tls://hub:4222", "tls://hub:4222"),
            ("tls://ana:p@ss,word@hub:4222", "tls://LOGIN@hub:4222"),
            ("token@hub", "nats://LOGIN@hub"),
            ("ana:a://b@hub", "nats://LOGIN@hub"),
        ] {
            assert_eq!(hide_login(urls), shown);
        }
    }
}
