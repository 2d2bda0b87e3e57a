//! Checked text. Each type is parsed by one rule, whether it comes from a flag, a file or the wire.

mod boot;
pub(crate) mod ids;
mod keadm;
mod label;
pub(crate) mod method;
mod name;
mod net;
mod pace;
mod period;
mod place;
mod selector;
mod size;
pub(crate) mod ssh_access;

pub use boot::{
    Cidr, FileMode, Image, Interface, ProxyException, Registry, Release, ShellCommand, SshKey,
};
pub use keadm::{
    HostPath, ImageRepository, KeadmVersion, RuntimeEndpoint, SettingKey, SettingValue,
};
pub use label::{Effect, LabelKey, LabelValue, Labels, Taint};
pub use name::{
    ClusterName, CredentialName, IdempotencyKey, JobId, KubeUser, Namespace, NodeName, SiteName,
    UserName,
};
pub use net::{Address, HostKey, HostPort, Ip, MirrorUrl};
pub use pace::{Moment, Portion};
pub use period::Period;
pub use place::{Folder, Managed, MemberName, TransferId, Workload};
pub use selector::Selector;
pub use size::Size;

/// Text that a rule refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {what}: {fix}")]
pub struct Invalid {
    text: String,
    what: &'static str,
    fix: String,
}

impl Invalid {
    pub(crate) fn new(text: &str, what: &'static str, fix: impl Into<String>) -> Self {
        const SHOWN: usize = 80;
        let is_secret = ends_with_token(text) || text.contains("PRIVATE KEY");
        let text = if is_secret {
            "[redacted]".to_owned()
        } else {
            without_password(text)
        };
        let ellipsis = text.chars().nth(SHOWN).map(|_| '…');
        Self {
            text: text.chars().take(SHOWN).chain(ellipsis).collect(),
            what,
            fix: fix.into(),
        }
    }
}

/// Whether it ends with a whole bootstrap token.
fn ends_with_token(text: &str) -> bool {
    let parts = text
        .trim()
        .rsplit(':')
        .next()
        .and_then(|last| last.split_once('.'));
    parts.is_some_and(|(id, secret)| {
        (id.len(), secret.len()) == (6, 16) && is_made_of(id, "", 6) && is_made_of(secret, "", 16)
    })
}

/// People type `USER:PASSWORD@HOST` where an address or a URL goes.
fn without_password(text: &str) -> String {
    let start = text.find("://").map_or(0, |scheme| scheme + 3);
    match text[start..]
        .rsplit_once('@')
        .and_then(|(login, place)| Some((login.split_once(':')?.0, place)))
    {
        Some((user, place)) => format!("{}{user}:[redacted]@{place}", &text[..start]),
        None => text.to_owned(),
    }
}

/// Gives a type with `FromStr` and `Display` the same form in serde, in the JSON Schema and in job files.
macro_rules! as_text {
    ($name:ident, $json_type:tt) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": $json_type})
            }
        }

        impl $crate::document::Read for $name {
            fn read(field: $crate::document::Field<'_>) -> Option<Self> {
                field.parse()
            }
        }
    };
}

/// Defines a string that `$rule` has accepted. The rule returns the normal form, or how to fix the text.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:expr) => {
        $crate::value::checked_text!($(#[$doc])* $name, $what, $rule, "string");
    };
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:expr, $json_type:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl std::str::FromStr for $name {
            type Err = $crate::value::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let rule: fn(&str) -> Result<String, &'static str> = $rule;
                rule(text.trim()).map(Self).map_err(|fix| $crate::value::Invalid::new(text, $what, fix))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        $crate::value::as_text!($name, $json_type);
    };
}

/// Defines an enum of words, read in any case.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident, $what:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$doc])*
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every value, in the order of their declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl std::str::FromStr for $name {
            type Err = $crate::value::Invalid;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $(if text.trim().eq_ignore_ascii_case($word) {
                    return Ok(Self::$variant);
                })+
                Err($crate::value::Invalid::new(text, $what, format!("use {}", [$($word),+].join(" or "))))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }

        impl $crate::document::Read for $name {
            fn read(field: $crate::document::Field<'_>) -> Option<Self> {
                field.parse()
            }
        }
    };
}

/// Implements `Display` for an enum of unit variants, with the names that serde gives them.
macro_rules! display_as_serialized {
    ($name:ty) => {
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}

pub(crate) use {as_text, checked_text, choice, display_as_serialized};

fn keep_if(accepted: bool, text: &str, fix: &'static str) -> Result<String, &'static str> {
    if accepted {
        Ok(text.to_owned())
    } else {
        Err(fix)
    }
}

/// Whether `text` has 1 to `longest` characters, each a letter, a digit or one of `extra`.
fn is_made_of(text: &str, extra: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

/// As [`is_made_of`], with a letter or digit at both ends.
fn is_word(text: &str, extra: &str, longest: usize) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    is_made_of(text, extra, longest)
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
}

fn is_lower_case(text: &str) -> bool {
    !text.contains(|c: char| c.is_ascii_uppercase())
}

fn is_dns_label(text: &str) -> bool {
    is_word(text, "-", 63) && is_lower_case(text)
}

/// Kubernetes' rule, which unlike DNS does not limit the length of each part.
fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && is_lower_case(text) && text.split('.').all(|part| is_word(part, "-", 253))
}

#[cfg(test)]
mod tests;
