//! One-time login tokens, and the sessions that they are exchanged for.
//!
//! Secrets are compared by their hashes, so the time that a comparison takes tells nothing about them.

use std::collections::VecDeque;
use std::sync::Arc;

use cookie::{Cookie, SameSite};
use muster_messages::wire::sha256_hex;
use parking_lot::Mutex;
use url::Url;

/// Past this many sessions, the oldest one ends.
const MAX_SESSIONS: usize = 100;

/// Shows a login URL to whoever has started the console.
pub(crate) type Announce = Box<dyn Fn(&Url) + Send + Sync>;

pub(crate) fn random_token() -> String {
    hex::encode(rand::random::<[u8; 24]>())
}

fn hash(secret: &str) -> String {
    sha256_hex(secret.as_bytes())
}

/// One browser that has logged in.
pub(crate) struct Session {
    cookie_hash: String,
    /// The secret in each of its forms, which another website can't know.
    pub(crate) csrf_token: String,
}

impl Session {
    pub(crate) fn has_csrf_token(&self, given: &str) -> bool {
        hash(given) == hash(&self.csrf_token)
    }
}

/// The sessions of one console. They end with its process.
pub(crate) struct Sessions {
    url: Url,
    /// Browsers send a cookie to every port of a host, so each console needs a name of its own.
    cookie_name: String,
    announce: Announce,
    login_token_hash: Mutex<String>,
    open: Mutex<VecDeque<Arc<Session>>>,
}

impl Sessions {
    /// Announces the first login URL of the console at `url`.
    pub(crate) fn new(url: Url, announce: Announce) -> Self {
        let sessions = Self {
            cookie_name: format!(
                "muster_session_{}",
                url.port_or_known_default().unwrap_or_default()
            ),
            url,
            announce,
            login_token_hash: Mutex::default(),
            open: Mutex::default(),
        };
        sessions.issue_login_token(&mut sessions.login_token_hash.lock());
        sessions
    }

    fn issue_login_token(&self, current_hash: &mut String) {
        let token = random_token();
        *current_hash = hash(&token);

        let mut url = self.url.clone();
        url.set_path("/login");
        url.query_pairs_mut().append_pair("token", &token);
        (self.announce)(&url);
    }

    /// Uses up the login token, and returns the `Set-Cookie` header of a new session.
    pub(crate) fn log_in(&self, token: &str) -> Option<String> {
        let mut expected = self.login_token_hash.lock();
        if hash(token) != *expected {
            return None;
        }
        self.issue_login_token(&mut expected);

        let secret = random_token();
        let mut open = self.open.lock();
        open.push_front(Arc::new(Session {
            cookie_hash: hash(&secret),
            csrf_token: random_token(),
        }));
        open.truncate(MAX_SESSIONS);

        // With `Strict`, a link from a chat or a ticket would open the page logged out.
        let cookie = Cookie::build((&self.cookie_name, secret))
            .path("/")
            .http_only(true)
            .same_site(SameSite::Lax)
            .secure(self.url.scheme() == "https");
        Some(cookie.to_string())
    }

    /// Finds the session that a `Cookie` header names.
    pub(crate) fn find(&self, header: &str) -> Option<Arc<Session>> {
        let mut cookies = Cookie::split_parse(header).flatten();
        let wanted = hash(
            cookies
                .find(|cookie| cookie.name() == self.cookie_name)?
                .value(),
        );

        let open = self.open.lock();
        open.iter()
            .find(|session| session.cookie_hash == wanted)
            .cloned()
    }

    pub(crate) fn is_open(&self, session: &Arc<Session>) -> bool {
        self.open
            .lock()
            .iter()
            .any(|open| Arc::ptr_eq(open, session))
    }

    pub(crate) fn log_out(&self, session: &Arc<Session>) {
        self.open.lock().retain(|open| !Arc::ptr_eq(open, session));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn start(url: &str) -> (Sessions, impl Fn() -> String + use<>) {
        let (sender, tokens) = mpsc::channel();
        let announce = move |url: &Url| {
            sender
                .send(url.query().unwrap().replace("token=", ""))
                .unwrap()
        };
        let sessions = Sessions::new(url.parse().unwrap(), Box::new(announce));
        (sessions, move || tokens.try_recv().unwrap())
    }

    #[test]
    fn a_token_logs_in_once_and_is_then_replaced() {
        let (sessions, next_token) = start("http://127.0.0.1:8080");
        let first = next_token();

        assert_eq!(sessions.log_in(""), None);
        let cookie = sessions.log_in(&first).unwrap();
        assert_eq!(sessions.log_in(&first), None);
        assert!(sessions.log_in(&next_token()).is_some());

        let session = sessions.find(&format!("other=1; {cookie}")).unwrap();
        assert!(
            sessions
                .find(&format!("muster_session_8080={first}"))
                .is_none()
        );
        sessions.log_out(&session);
        assert!(sessions.find(&cookie).is_none());
    }

    #[test]
    fn the_cookie_is_hidden_from_scripts_and_is_secure_with_https() {
        for (url, is_secure) in [
            ("http://127.0.0.1:8080", false),
            ("https://fleet.example.com", true),
        ] {
            let (sessions, next_token) = start(url);
            let cookie = sessions.log_in(&next_token()).unwrap();
            assert!(cookie.contains("; HttpOnly; SameSite=Lax"), "{cookie}");
            assert_eq!(cookie.contains("; Secure"), is_secure);
        }
    }
}
