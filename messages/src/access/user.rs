//! A verified user, and the form that it has in a NATS subject.

use std::fmt;
use std::str::FromStr;

use super::{Scope, UserRole};
use crate::value::{CredentialName, Invalid, as_text};

pub(crate) const SUBJECT_ROOT: &str = "muster.v1.users";
const INBOX_ROOT: &str = "_MUSTER.users";

/// The longest scope. A request's subject and its reply subject both hold it, and NATS allows
/// 4,096 bytes for the two together.
const MAX_SCOPE_BYTES: usize = 1024;

/// The characters that mean something to NATS or to a shell, each with its substitute.
const SUBSTITUTES_IN_PATTERNS: [(char, char); 3] = [('*', '%'), ('?', '_'), ('!', '^')];

/// A person or a program with its rights. As text, it is its [subject prefix](Self::subject_prefix).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct User {
    /// The name that the credential was issued to.
    pub name: CredentialName,
    /// What the user may do.
    pub role: UserRole,
    /// Where they may do it.
    pub scope: Scope,
}

impl User {
    /// Returns a user, unless the scope is too long for a subject.
    pub fn new(name: CredentialName, role: UserRole, scope: Scope) -> Result<Self, Invalid> {
        let user = Self { name, role, scope };
        if user.encode_scope().len() > MAX_SCOPE_BYTES {
            let fix = format!("use wildcards, to stay below {MAX_SCOPE_BYTES} characters");
            return Err(Invalid::new(&user.scope.to_string(), "a usable scope", fix));
        }
        Ok(user)
    }

    /// Returns an admin of all sites and clusters.
    pub fn admin(name: CredentialName) -> Self {
        Self {
            name,
            role: UserRole::Admin,
            scope: Scope::UNLIMITED,
        }
    }

    /// Returns whether there is nothing that the user may not do.
    pub fn has_all_rights(&self) -> bool {
        self.role == UserRole::Admin && !self.scope.is_limited()
    }

    /// Returns the start of the subjects of this user's requests: `muster.v1.users.NAME.RIGHTS`.
    pub fn subject_prefix(&self) -> String {
        format!("{SUBJECT_ROOT}.{}", self.tokens())
    }

    /// Returns the start of the subjects on which this user gets replies.
    pub fn inbox_prefix(&self) -> String {
        format!("{INBOX_ROOT}.{}", self.tokens())
    }

    /// Returns the two tokens of a subject that stand for this user: `NAME.ROLE[@SITES[@CLUSTERS]]`.
    pub(crate) fn tokens(&self) -> String {
        let name = self.name.replace('.', "+");
        format!("{name}.{}{}", self.role, self.encode_scope())
    }

    fn encode_scope(&self) -> String {
        let patterns = match (self.scope.sites(), self.scope.clusters()) {
            (None, None) => String::new(),
            (Some(sites), None) => format!("@{sites}"),
            (None, Some(clusters)) => format!("@*@{clusters}"),
            (Some(sites), Some(clusters)) => format!("@{sites}@{clusters}"),
        };
        substitute(&patterns, SUBSTITUTES_IN_PATTERNS)
    }

    fn decode(prefix: &str) -> Option<Self> {
        let tokens = prefix.strip_prefix(SUBJECT_ROOT)?.strip_prefix('.')?;
        let (name, rights) = tokens.split_once('.')?;
        let originals = SUBSTITUTES_IN_PATTERNS.map(|(original, used)| (used, original));
        let rights = substitute(rights, originals);

        let mut parts = rights.split('@');
        let role = parts.next()?.parse().ok()?;
        let sites = parts.next().map(str::parse).transpose().ok()?;
        let clusters = parts.next().map(str::parse).transpose().ok()?;

        let name = name.replace('+', ".").parse().ok()?;
        Self::new(name, role, Scope::new(sites, clusters)).ok()
    }
}

fn substitute(text: &str, pairs: [(char, char); 3]) -> String {
    let replace = |found: char| {
        let pair = pairs.iter().find(|(old, _)| *old == found);
        pair.map_or(found, |(_, new)| *new)
    };
    text.chars().map(replace).collect()
}

impl FromStr for User {
    type Err = Invalid;

    /// Reads a subject prefix. Each user has exactly one, so any other spelling is refused.
    fn from_str(prefix: &str) -> Result<Self, Invalid> {
        let user = Self::decode(prefix).filter(|user| user.subject_prefix() == prefix);
        let fix = "use the one that `muster enroll` or `muster init --existing-nats` printed, such \
                   as muster.v1.users.ana.viewer";
        user.ok_or_else(|| Invalid::new(prefix, "a user's subject prefix", fix))
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.subject_prefix())
    }
}

as_text!(User, "string");

#[cfg(test)]
mod tests {
    use super::*;

    fn user(name: &str, role: UserRole, sites: &str, clusters: &str) -> Result<User, Invalid> {
        let scope = Scope::new(sites.parse().ok(), clusters.parse().ok());
        User::new(name.parse().unwrap(), role, scope)
    }

    #[test]
    fn a_user_is_two_tokens_without_wildcards() {
        for (user, tokens) in [
            (user("ana", UserRole::Admin, "*", "*"), "ana.admin"),
            (user("a.b_c", UserRole::Viewer, "", ""), "a+b_c.viewer"),
            (user("ci", UserRole::Viewer, "", "prod"), "ci.viewer@%@prod"),
            (
                user("ana", UserRole::Operator, "shop-**, !shop-1?", "eu-*"),
                "ana.operator@shop-%,^shop-1_@eu-%",
            ),
        ] {
            let user = user.unwrap();
            assert_eq!(user.tokens(), tokens);
            assert_eq!(user.subject_prefix().parse(), Ok(user));
        }
    }

    #[test]
    fn a_damaged_prefix_never_stands_for_more_rights() {
        for tokens in [
            "ana",
            "ana.",
            "ana.root",
            "ana.Admin",
            "ana.admin@",
            "ana.admin@@prod",
            "ana.admin@Shop",
            "ana.admin@shop-*",
            "ana.admin@shop@prod@more",
            "ana.admin.submit",
            "*.admin",
        ] {
            let prefix = format!("{SUBJECT_ROOT}.{tokens}");
            assert!(prefix.parse::<User>().is_err(), "{prefix}");
        }
    }

    #[test]
    fn a_scope_that_does_not_fit_a_subject_is_refused() {
        let sites = |count| vec!["shop-0001"; count].join(",");
        assert!(user("ana", UserRole::Admin, &sites(100), "").is_ok());
        assert!(user("ana", UserRole::Admin, &sites(103), "").is_err());
    }
}
