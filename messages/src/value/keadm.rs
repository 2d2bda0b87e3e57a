//! Values that end up on keadm's command line.

use url::Url;

use super::checked_text;
use super::rule::{Checked, accept_if, is_made_of, is_word};

checked_text!(
    /// A KubeEdge release, v1.10.0 or later.
    KeadmVersion, "a KubeEdge version", keadm_version
);

fn keadm_version(text: &str) -> Checked {
    match semver::Version::parse(text.strip_prefix(['v', 'V']).unwrap_or(text)) {
        Ok(version) if version.major == 1 && version.minor >= 10 => Ok(format!("v{version}")),
        Ok(_) => Err("Muster supports KubeEdge 1.x from v1.10.0 on"),
        Err(_) => Err("use all three numbers, such as v1.23.1"),
    }
}

impl KeadmVersion {
    /// Returns the minor version, on which keadm's subcommands and flags depend.
    pub fn minor(&self) -> u32 {
        self.split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok())
            .unwrap_or_default()
    }
}

checked_text!(
    /// The registry and path that hold KubeEdge's images.
    ImageRepository, "an image repository", image_repository
);

fn image_repository(text: &str) -> Checked {
    let repository = text.trim_end_matches('/');
    let is_valid = is_word(repository, "-_.:/", 255) && !repository.contains("//");
    let fix = "expected a name such as registry.example.com:5000/kubeedge";
    accept_if(is_valid, repository, fix)
}

checked_text!(
    /// The path of a setting in edgecore.yaml, for keadm's `--set`.
    SettingKey, "a key in edgecore.yaml", setting_key
);

fn setting_key(text: &str) -> Checked {
    let fix = "expected a path such as modules.edgeStream.enable";
    accept_if(is_made_of(text, ".[]-_/", 255), text, fix)
}

checked_text!(
    /// The value of a setting in edgecore.yaml, for keadm's `--set`: a scalar, a list `{a,b}` or a
    /// map `{a:1,b:2}`.
    SettingValue, "a valid value for keadm's --set", setting_value,
    ["string", "number", "boolean"]
);

fn setting_value(text: &str) -> Checked {
    // keadm drops spaces and whole items that hold '=', and splits at commas outside braces.
    let is_scalar = |text: &str| is_made_of(text, "-_.:/@+%", 1024);
    let list = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    let is_valid = match list {
        Some(items) => items.split(',').all(is_scalar),
        None => text.is_empty() || is_scalar(text),
    };

    let fix = "use letters, digits and any of - _ . : / @ + %, or a list of such values as {a,b}";
    accept_if(is_valid, text, fix)
}

/// How the names of settings that hold a secret end.
const SECRET_ENDINGS: [&str; 9] = [
    "accesskey",
    "apikey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "secretkey",
    "token",
];

impl SettingValue {
    /// Returns whether this looks like a secret, by its path or by a login in a URL.
    pub(crate) fn is_secret(&self, path: &str) -> bool {
        let path = path.to_lowercase();
        let has_secret_name = SECRET_ENDINGS.iter().any(|ending| path.ends_with(ending));
        // A user name with no password may be a token.
        let has_login = Url::parse(self)
            .is_ok_and(|url| url.password().is_some() || !url.username().is_empty());

        has_login || (has_secret_name && !matches!(&**self, "" | "true" | "false"))
    }

    /// Returns the value, and leaves an empty one.
    pub(crate) fn take(&mut self) -> Self {
        Self(std::mem::take(&mut self.0))
    }

    /// Returns whether keadm takes this value for a map, though it is none.
    pub(crate) fn is_misread_as_map(&self) -> bool {
        let Some(items) = self
            .strip_prefix('{')
            .and_then(|rest| rest.strip_suffix('}'))
        else {
            return false;
        };

        let is_entry = |item: &str| match item.split(':').collect::<Vec<_>>()[..] {
            [key, value] => !key.is_empty() && !value.is_empty() && !value.starts_with("//"),
            _ => false,
        };
        items.contains(':') && !items.split(',').all(is_entry)
    }
}
