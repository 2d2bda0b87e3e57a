//! Authenticates a user: first with keys and certificates, then with the password.

use std::collections::VecDeque;

use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::PrivateKeyWithHashAlg;
use russh::{MethodKind, MethodSet};
use secrecy::ExposeSecret;
use tokio::sync::watch;

use crate::agent::Agent;
use crate::handler::Handle;
use crate::offer::{self, Offer};
use crate::{Error, Login};

/// The progress of one login. It can span several connections, since a server hangs up after a
/// few wrong keys.
pub(crate) struct Authenticator<'a> {
    login: &'a Login,
    agent: Option<Agent>,
    /// The last banner that the server sent. PAM gives its reasons this way.
    pub(crate) banner: watch::Sender<String>,
    /// The keys that have not been tried yet.
    offers: VecDeque<Offer>,
    /// What has been tried, for the error message.
    tried: Vec<String>,
    /// The methods that the server would accept next.
    server_methods: MethodSet,
    has_hung_up: bool,
    has_tried_password: bool,
}

impl<'a> Authenticator<'a> {
    pub(crate) async fn new(login: &'a Login) -> Self {
        let agent = login.open_agent().await;
        let agent_keys = agent.as_ref().map(Agent::keys).unwrap_or_default();
        let offers = if is_enabled(login, MethodKind::PublicKey) {
            offer::list(login, &agent_keys)
        } else {
            VecDeque::new()
        };

        Self {
            login,
            agent,
            banner: watch::Sender::default(),
            offers,
            tried: Vec::new(),
            server_methods: MethodSet::empty(),
            has_hung_up: false,
            has_tried_password: false,
        }
    }

    /// Tries whatever has not been tried yet on a new connection. Returns whether the user is
    /// logged in.
    pub(crate) async fn run(&mut self, handle: &mut Handle) -> Result<bool, Error> {
        self.has_hung_up = false;

        // The method `none` makes the server list its methods.
        let user = &self.login.settings.user;
        if self.record(handle.authenticate_none(user).await.ok()) {
            return Ok(true);
        }
        if self.has_hung_up {
            return Err(Error::Lost {
                operation: "log in",
            });
        }
        // So far the banner is only the notice that everyone gets.
        self.banner.send_replace(String::new());

        // A server may want both a key and a password, in either order.
        while !self.has_hung_up {
            let result = if let Some(offer) = self.next_offer() {
                self.try_key(handle, offer).await
            } else if self.can_try_password() {
                self.try_password(handle).await
            } else {
                break;
            };
            if self.record(result) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns whether the server hung up before everything had been tried.
    pub(crate) fn should_reconnect(&self) -> bool {
        self.has_hung_up && (!self.offers.is_empty() || self.can_try_password())
    }

    /// Returns the error for a failed login, with what was tried and what may have been missing.
    pub(crate) fn into_error(self) -> Error {
        let tried = if self.tried.is_empty() {
            "no usable key or password was found".to_owned()
        } else {
            format!("tried {}", self.tried.join(", "))
        };
        let methods: Vec<&str> = self.server_methods.iter().map(<&str>::from).collect();
        let mut details = format!("{tried}; the server accepts {}", methods.join(", "));

        let banner = self.banner.borrow();
        if let Some(line) = banner.lines().map(str::trim).find(|line| !line.is_empty()) {
            details += &format!("; the server said {line:?}");
        }
        for key in &self.login.credential.keys {
            if key.is_locked() {
                let path = key.origin().display();
                details += &format!("; {path} is locked: {}", key.lock_reason);
            }
        }

        Error::Denied {
            user: self.login.settings.user.clone(),
            place: self.login.host_and_port(),
            account: details,
            hung_up: self.has_hung_up,
        }
    }

    /// Records the server's answer, and returns whether the user is logged in. `None` means that
    /// the connection cannot go on.
    fn record(&mut self, result: Option<AuthResult>) -> bool {
        match result {
            Some(AuthResult::Success) => return true,
            Some(AuthResult::Failure {
                remaining_methods, ..
            }) if !remaining_methods.is_empty() => self.server_methods = remaining_methods,
            _ => self.has_hung_up = true,
        }
        false
    }

    fn next_offer(&mut self) -> Option<Offer> {
        if !self.server_methods.contains(&MethodKind::PublicKey) {
            return None;
        }
        self.offers.pop_front()
    }

    async fn try_key(&mut self, handle: &mut Handle, offer: Offer) -> Option<AuthResult> {
        let user = &self.login.settings.user;
        let hash = if offer.public.is_rsa() {
            handle.best_supported_rsa_hash().await.ok()?.flatten()
        } else {
            None
        };
        self.tried.push(offer.description);

        if let Some(private) = offer.private {
            let key = PrivateKeyWithHashAlg::new(private, hash);
            let result = match offer.certificate {
                Some(cert) => handle.authenticate_openssh_cert(user, key, cert).await,
                None => handle.authenticate_publickey(user, key).await,
            };
            return result.ok();
        }

        let agent = self.agent.as_mut()?;
        match offer.certificate {
            Some(certificate) => handle
                .authenticate_certificate_with(user, certificate, hash, agent)
                .await
                .ok(),
            None => handle
                .authenticate_publickey_with(user, offer.public.into(), hash, agent)
                .await
                .ok(),
        }
    }

    /// Returns whether both the server and the configuration allow a method.
    fn can_use(&self, method: MethodKind) -> bool {
        self.server_methods.contains(&method) && is_enabled(self.login, method)
    }

    fn can_try_password(&self) -> bool {
        self.login.password().is_some()
            && !self.has_tried_password
            && (self.can_use(MethodKind::Password) || self.can_use(MethodKind::KeyboardInteractive))
    }

    /// Sends the password once, by one method. Each wrong try costs seconds, and counts toward
    /// locking the account.
    async fn try_password(&mut self, handle: &mut Handle) -> Option<AuthResult> {
        let user = &self.login.settings.user;
        let password = self.login.password()?.expose_secret();
        self.has_tried_password = true;
        self.tried.push("the password".to_owned());

        if self.can_use(MethodKind::Password) {
            handle.authenticate_password(user, password).await.ok()
        } else {
            self.try_keyboard_interactive(handle, password).await
        }
    }

    /// Answers the first hidden prompt with the password, and gives up at any other prompt.
    async fn try_keyboard_interactive(
        &mut self,
        handle: &mut Handle,
        password: &str,
    ) -> Option<AuthResult> {
        let mut has_answered = false;
        let mut challenge = handle
            .authenticate_keyboard_interactive_start(&self.login.settings.user, None)
            .await
            .ok()?;

        loop {
            let prompts = match challenge {
                Challenge::InfoRequest { prompts, .. } => prompts,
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
            };

            let mut answers = Vec::new();
            for prompt in prompts {
                if prompt.echo || has_answered {
                    let question = prompt.prompt.trim();
                    self.tried
                        .push(format!("but could not answer the prompt {question:?}"));
                    return None;
                }
                answers.push(password.to_owned());
                has_answered = true;
            }
            challenge = handle
                .authenticate_keyboard_interactive_respond(answers)
                .await
                .ok()?;
        }
    }
}

/// Returns whether ssh_config leaves a method on.
fn is_enabled(login: &Login, method: MethodKind) -> bool {
    let name = <&str>::from(&method);
    login.settings.authentications.contains(&name)
}
