//! Logging in: the keys that were named, then the agent's others, then the password.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::agent::AgentIdentity;
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, PrivateKey, PrivateKeyWithHashAlg};
use russh::{MethodKind, MethodSet};
use secrecy::ExposeSecret;
use tokio::sync::watch;

use crate::agent::{Agent, parts};
use crate::connect::Handle;
use crate::{Error, Login};

/// A key to offer, or its certificate.
#[derive(Clone)]
struct Offer {
    name: String,
    public: KeyData,
    certificate: Option<Certificate>,
    /// `None` when the agent signs.
    private: Option<Arc<PrivateKey>>,
}

/// One login, which may take several connections.
pub(crate) struct Attempts<'a> {
    login: &'a Login,
    agent: Option<Agent>,
    /// The last one that the server sent. PAM gives its reasons this way.
    pub(crate) banner: watch::Sender<String>,
    offers: VecDeque<Offer>,
    tried: Vec<String>,
    /// What the server would take next.
    accepted: MethodSet,
    hung_up: bool,
    password_refused: bool,
}

impl<'a> Attempts<'a> {
    pub(crate) async fn prepare(login: &'a Login) -> Self {
        let agent = Agent::open(login).await;
        let in_agent = agent
            .as_ref()
            .map(|agent| &agent.identities[..])
            .unwrap_or_default();
        let offers = if allows(login, "publickey") {
            offers(login, in_agent)
        } else {
            VecDeque::new()
        };
        Self {
            login,
            agent,
            banner: watch::Sender::default(),
            offers,
            tried: Vec::new(),
            accepted: MethodSet::empty(),
            hung_up: false,
            password_refused: false,
        }
    }

    /// Goes on with what has not been tried. Returns whether the user is logged in.
    pub(crate) async fn run(&mut self, handle: &mut Handle) -> Result<bool, Error> {
        let user = &self.login.settings.user;
        self.hung_up = false;
        let first = handle.authenticate_none(user).await.ok();
        if self.note(first) {
            return Ok(true);
        }
        if self.hung_up {
            return Err(Error::Lost {
                operation: "log in",
            });
        }
        // So far it is only the notice that everyone gets.
        self.banner.send_replace(String::new());
        // A server may want a key and a password, in either order.
        while !self.hung_up {
            let result = match self
                .offers
                .pop_front_if(|_| self.accepted.contains(&MethodKind::PublicKey))
            {
                Some(offer) => self.try_key(handle, offer).await,
                None if self.may_try_password() => self.try_password(handle).await,
                None => break,
            };
            if self.note(result) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn were_cut_short(&self) -> bool {
        self.hung_up && (!self.offers.is_empty() || self.may_try_password())
    }

    pub(crate) fn denial(&self) -> Error {
        let tried = if self.tried.is_empty() {
            "nothing, for lack of a key or password that it could use".to_owned()
        } else {
            self.tried.join(", ")
        };
        let accepted = self
            .accepted
            .iter()
            .map(<&str>::from)
            .collect::<Vec<_>>()
            .join(", ");
        let mut account = format!("tried {tried}, and the server takes {accepted}");
        if let Some(words) = self
            .banner
            .borrow()
            .lines()
            .find(|line| !line.trim().is_empty())
        {
            account += &format!("; it said {:?}", words.trim());
        }
        for key in self
            .login
            .credential
            .keys
            .iter()
            .filter(|key| key.is_locked())
        {
            account += &format!("; {} is locked: {}", key.origin.display(), key.obstacle);
        }
        Error::Denied {
            user: self.login.settings.user.clone(),
            place: self.login.place(),
            account,
            hung_up: self.hung_up,
        }
    }

    fn note(&mut self, result: Option<AuthResult>) -> bool {
        match result {
            Some(AuthResult::Success) => return true,
            Some(AuthResult::Failure {
                remaining_methods, ..
            }) if !remaining_methods.is_empty() => self.accepted = remaining_methods,
            _ => self.hung_up = true,
        }
        false
    }

    async fn try_key(
        &mut self,
        handle: &mut Handle,
        Offer {
            name,
            public,
            certificate,
            private,
        }: Offer,
    ) -> Option<AuthResult> {
        let user = &self.login.settings.user;
        let hash = if public.is_rsa() {
            handle.best_supported_rsa_hash().await.ok()?.flatten()
        } else {
            None
        };
        self.tried.push(name);
        match (
            private.map(|private| PrivateKeyWithHashAlg::new(private, hash)),
            certificate,
        ) {
            (Some(key), None) => handle.authenticate_publickey(user, key).await.ok(),
            (Some(key), Some(certificate)) => handle
                .authenticate_openssh_cert(user, key, certificate)
                .await
                .ok(),
            (None, None) => handle
                .authenticate_publickey_with(user, public.into(), hash, self.agent.as_mut()?)
                .await
                .ok(),
            (None, Some(certificate)) => handle
                .authenticate_certificate_with(user, certificate, hash, self.agent.as_mut()?)
                .await
                .ok(),
        }
    }

    fn takes(&self, method: MethodKind) -> bool {
        self.accepted.contains(&method) && allows(self.login, (&method).into())
    }

    fn may_try_password(&self) -> bool {
        let has_a_way =
            self.takes(MethodKind::Password) || self.takes(MethodKind::KeyboardInteractive);
        self.login.password().is_some() && !self.password_refused && has_a_way
    }

    /// Only once, by either method: each wrong try costs seconds, and counts towards a lock-out.
    async fn try_password(&mut self, handle: &mut Handle) -> Option<AuthResult> {
        let (user, password) = (
            &self.login.settings.user,
            self.login.password()?.expose_secret(),
        );
        self.password_refused = true;
        self.tried.push("the password".to_owned());
        if self.takes(MethodKind::Password) {
            return handle.authenticate_password(user, password).await.ok();
        }
        let (mut challenge, mut unused) = (
            handle
                .authenticate_keyboard_interactive_start(user, None)
                .await
                .ok()?,
            Some(password),
        );
        loop {
            let prompts = match challenge {
                Challenge::Success => return Some(AuthResult::Success),
                Challenge::Failure {
                    remaining_methods,
                    partial_success,
                } => {
                    return Some(AuthResult::Failure {
                        remaining_methods,
                        partial_success,
                    });
                }
                Challenge::InfoRequest { prompts, .. } => prompts,
            };
            let mut answers = Vec::new();
            for prompt in prompts {
                let Some(answer) = unused.take_if(|_| !prompt.echo) else {
                    self.tried
                        .push(format!("but could not answer {:?}", prompt.prompt.trim()));
                    return None;
                };
                answers.push(answer.to_owned());
            }
            challenge = handle
                .authenticate_keyboard_interactive_respond(answers)
                .await
                .ok()?;
        }
    }
}

fn allows(login: &Login, method: &str) -> bool {
    login.settings.authentications.contains(&method)
}

fn offers(login: &Login, in_agent: &[AgentIdentity]) -> VecDeque<Offer> {
    let from_files = login
        .settings
        .certificate_files
        .iter()
        .filter_map(|path| Certificate::read_file(path).ok());
    let beside_keys = login
        .credential
        .keys
        .iter()
        .filter_map(|key| key.certificate());
    let in_agent: Vec<_> = in_agent.iter().map(parts).collect();
    let certificates: Vec<_> = from_files
        .chain(beside_keys)
        .chain(in_agent.iter().filter_map(|(.., held)| held.clone()))
        .collect();

    let named = login.credential.keys.iter().filter_map(|key| {
        let public = key.public.as_ref()?.key_data().clone();
        let can_sign = key.private.is_some() || in_agent.iter().any(|(_, held, _)| *held == public);
        can_sign.then(|| {
            (
                format!("the key {}", key.origin.display()),
                public,
                key.private.clone(),
            )
        })
    });
    let others = in_agent.iter().filter(|_| !login.settings.identities_only);
    let others = others
        .map(|(comment, public, _)| (format!("the agent's key {comment:?}"), public.clone(), None));

    let mut offers = VecDeque::<Offer>::new();
    for (name, public, private) in named.chain(others) {
        for certificate in certificates
            .iter()
            .filter(|certificate| *certificate.public_key() == public)
            .map(Some)
            .chain([None])
        {
            if !offers
                .iter()
                .any(|offer| offer.public == public && offer.certificate.as_ref() == certificate)
            {
                let name = certificate.map_or_else(
                    || name.clone(),
                    |certificate| {
                        format!(
                            "the certificate of {name}{}",
                            flaw(certificate, &login.settings.user)
                        )
                    },
                );
                offers.push_back(Offer {
                    name,
                    public: public.clone(),
                    certificate: certificate.cloned(),
                    private: private.clone(),
                });
            }
        }
    }
    offers
}

/// What may be wrong with a certificate. It is offered anyway, since the server's clock and principals decide.
fn flaw(certificate: &Certificate, user: &str) -> String {
    let now = SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_secs());
    match certificate.valid_principals() {
        _ if certificate.valid_before() <= now => " (which has expired)".to_owned(),
        _ if certificate.valid_after() > now => " (which is not valid yet)".to_owned(),
        names if names.is_empty() || names.iter().any(|name| name == user) => String::new(),
        names => format!(" (which is for {})", names.join(", ")),
    }
}
