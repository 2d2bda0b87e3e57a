//! The configuration file, which holds the user's named contexts.
//!
//! A context is a saved set of the flags that say which service and which cluster to use.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use muster_messages::document::{self, Field, Read};
use muster_messages::value::ClusterName;
use serde::Serialize;

use super::nats::NatsFlags;
use super::parse::resolve_path;
use crate::display;
use crate::error::{Error, Result, with_file};
use crate::input::read_bytes;
use crate::state::create_private_dir;

/// The name that stands for no context, and so for embedded mode.
const EMBEDDED: &str = "embedded";
const LONGEST_NAME: usize = 63;
/// How many contexts an error lists before it says "and N more".
const CONTEXTS_NAMED: usize = 10;

/// The name of a context, or `embedded`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct ContextName(String);

impl ContextName {
    pub(crate) fn embedded() -> Self {
        Self(EMBEDDED.to_owned())
    }

    pub(crate) fn is_embedded(&self) -> bool {
        self.0 == EMBEDDED
    }
}

impl FromStr for ContextName {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_valid = text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(is_allowed)
            && text.len() <= LONGEST_NAME;

        if !is_valid {
            return Err(format!(
                "a context name has up to {LONGEST_NAME} letters, digits, '-', '_' and '.', and \
                 starts with a letter or a digit"
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for ContextName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Read for ContextName {
    fn read(field: Field<'_>) -> Option<Self> {
        field.parse()
    }
}

/// The settings that are saved under one name.
#[derive(Clone, Serialize)]
pub(crate) struct Context {
    #[serde(flatten)]
    pub(crate) nats: NatsFlags,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cluster: Option<ClusterName>,
}

impl Context {
    /// Whether it has a service's settings. A context with only a cluster is for embedded mode.
    pub(crate) fn has_service(&self) -> bool {
        self.nats != NatsFlags::default()
    }
}

impl Read for Context {
    fn read(field: Field<'_>) -> Option<Self> {
        let context = field.record(|fields| {
            Some(Self {
                nats: NatsFlags::read_from(fields),
                cluster: fields.optional("cluster"),
            })
        })?;

        if context.nats.has_half_of_certificate() {
            return field.refuse("give both tlscert and tlskey, or neither");
        }
        Some(context)
    }
}

/// What the configuration file holds.
#[derive(Default, Serialize)]
pub(crate) struct Contexts {
    /// It is `None` until a context is added or chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) current: Option<ContextName>,
    #[serde(rename = "contexts")]
    pub(crate) by_name: BTreeMap<ContextName, Context>,
}

impl Read for Contexts {
    fn read(field: Field<'_>) -> Option<Self> {
        let contexts = field.record(|fields| {
            Some(Self {
                current: fields.optional("current"),
                by_name: fields.or_default("contexts"),
            })
        })?;

        if contexts.by_name.contains_key(&ContextName::embedded()) {
            return field.refuse("the context name \"embedded\" is reserved; choose another");
        }
        Some(contexts)
    }
}

impl Contexts {
    /// Returns the context with this name, or an error that lists the names.
    pub(crate) fn get(&self, name: &ContextName) -> Result<&Context> {
        if let Some(context) = self.by_name.get(name) {
            return Ok(context);
        }

        let fix = if self.by_name.is_empty() {
            format!("create it with `muster context add {name} --creds FILE`")
        } else {
            let names = display::first_few(self.by_name.keys(), CONTEXTS_NAMED);
            format!("the contexts are {names}, and `muster context use NAME` selects one")
        };
        Err(Error::bad_input(format!(
            "there is no context named {name}; {fix}"
        )))
    }
}

/// The user's configuration file. It does not have to exist.
pub(crate) struct ConfigFile(PathBuf);

impl ConfigFile {
    /// Finds the file. Returns `None` if the user has no home directory.
    pub(crate) fn locate() -> Option<Self> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        if let Some(path) = variable("MUSTER_CONFIG") {
            return std::path::absolute(path).ok().map(Self);
        }

        let directory = match variable("XDG_CONFIG_HOME").map(PathBuf::from) {
            Some(path) if path.is_absolute() => path,
            _ => std::env::home_dir()?.join(".config"),
        };
        Some(Self(directory.join("muster/config.yaml")))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Reads the contexts, with their paths made absolute.
    pub(crate) fn load(&self) -> Result<Contexts> {
        let mut contexts = self.read()?;
        for context in contexts.by_name.values_mut() {
            for path in context.nats.paths_mut() {
                *path = resolve_path(self.directory(), &*path);
            }
        }

        self.warn_if_password_is_exposed(&contexts);
        Ok(contexts)
    }

    /// Changes the contexts and saves them with mode 0600. Other commands that do so have to wait.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Contexts) -> Result<T>) -> Result<T> {
        let directory = self.directory();
        create_private_dir(directory)?;
        let lock = File::open(directory).map_err(with_file(directory))?;
        lock.lock().map_err(with_file(directory))?;

        let mut contexts = self.read()?;
        let result = change(&mut contexts)?;

        let yaml = serde_saphyr::to_string(&contexts)
            .map_err(|error| Error::unusable_file(&self.0, error))?;
        // If the file is a symbolic link, the link must stay.
        let path = self.0.canonicalize().unwrap_or_else(|_| self.0.clone());
        muster_bus::write_private(&path, yaml.as_bytes()).map_err(with_file(&path))?;
        Ok(result)
    }

    fn directory(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    /// Reads the contexts as they are written.
    fn read(&self) -> Result<Contexts> {
        if !self.0.exists() {
            return Ok(Contexts::default());
        }

        let bytes = read_bytes(&self.0)?;
        if bytes.trim_ascii().is_empty() {
            return Ok(Contexts::default());
        }
        document::read_unicode(&bytes).map_err(|problems| Error::in_file(&self.0, problems))
    }

    fn warn_if_password_is_exposed(&self, contexts: &Contexts) {
        const READABLE_BY_OTHERS: u32 = 0o044;

        let has_password = (contexts.by_name.values()).any(|saved| saved.nats.has_login_in_url());
        let mode = self.0.metadata().map(|file| file.permissions().mode());
        if has_password && mode.is_ok_and(|mode| mode & READABLE_BY_OTHERS != 0) {
            let path = self.0.to_string_lossy();
            display::advice(&format!(
                "warning: other users can read the password in {path}; run `chmod 600 {}`",
                muster_ssh::quote(&path)
            ));
        }
    }
}
