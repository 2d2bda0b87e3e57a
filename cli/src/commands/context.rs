//! `muster context`: saves, lists and selects named contexts.

use std::path::PathBuf;

use muster_messages::value::ClusterName;
use serde::Serialize;

use crate::display::{self, Format, or_dash};
use crate::error::{Error, Result, Status};
use crate::flags::{
    ConfigFile, Context, ContextName, GlobalFlags, context_in_variable, make_absolute,
};

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Save a service's address, credentials and cluster under a name
    Add {
        /// Name for the context. An existing context with this name is replaced
        name: ContextName,
    },
    /// Make a context the current one
    Use {
        /// Name of the context, or "embedded" to use no service
        name: ContextName,
    },
    /// List the contexts
    #[command(alias = "ls")]
    List,
    /// Remove a context. Its credentials file is not deleted
    #[command(aliases = ["rm", "delete"])]
    Remove {
        /// Name of the context
        name: ContextName,
    },
}

pub(super) fn run(action: Option<Action>, global: &GlobalFlags) -> Result<Status> {
    let file = ConfigFile::locate().ok_or_else(|| {
        Error::bad_input("there is no home directory; set MUSTER_CONFIG to the path of a file")
    })?;

    let message = match action.unwrap_or(Action::List) {
        Action::Add { name } => add(&file, name, global)?,
        Action::Use { name } => select(&file, name)?,
        Action::Remove { name } => remove(&file, &name)?,
        Action::List => return list(&file, global.output),
    };

    warn_of_overriding_variables();
    if global.output != Format::Table {
        return list(&file, global.output);
    }
    display::result(&display::printable(&message));
    Ok(Status::Success)
}

/// Saves the flags as a context, and returns what happened. The first context becomes current.
fn add(file: &ConfigFile, name: ContextName, global: &GlobalFlags) -> Result<String> {
    if name.is_embedded() {
        return Err(Error::bad_input(
            "the name \"embedded\" is reserved for running without a service; choose another",
        ));
    }
    let context = context_from_flags(global)?;

    let (existed, is_current) = file.update(|contexts| {
        let had_service = contexts.by_name.get(&name).is_some_and(Context::has_service);
        if had_service && !context.has_service() {
            return Err(Error::bad_input(format!(
                "this would remove the service from the context {name}, so its commands would run \
                 embedded; pass --creds or --nats again, or first run `muster context remove {name}`"
            )));
        }

        let existed = contexts.by_name.insert(name.clone(), context).is_some();
        let current = contexts.current.get_or_insert_with(|| name.clone());
        Ok((existed, *current == name))
    })?;

    let verb = if existed { "replaced" } else { "saved" };
    let saved = format!("{verb} the context {name} in {}", file.path().display());
    if is_current {
        Ok(format!("{saved}; it is the current context"))
    } else {
        Ok(format!(
            "{saved}; to switch to it, run `muster context use {name}`"
        ))
    }
}

/// Builds a context that works from any directory. It checks the files, but does not connect.
fn context_from_flags(global: &GlobalFlags) -> Result<Context> {
    if global.cluster.names_kubeconfig() || global.cluster.managed().is_some() {
        return Err(Error::bad_input(
            "a context can't save --kubeconfig, --context, --workload or --member; pass them to \
             each command instead",
        ));
    }

    let mut context = Context {
        nats: global.nats.clone(),
        cluster: global.cluster.flag(),
    };
    let has_only_cluster = context.cluster.is_some() && !context.has_service();
    if context.nats.endpoint()?.is_none() && !has_only_cluster {
        return Err(Error::bad_input(
            "the context needs the service's address; pass --nats URL, or --creds with a file from \
             `muster init` or `muster enroll`",
        ));
    }
    context.nats.user_parties()?;

    context.nats.paths_mut().for_each(make_absolute);
    Ok(context)
}

fn select(file: &ConfigFile, name: ContextName) -> Result<String> {
    let message = if name.is_embedded() {
        "commands now run embedded, without a service".to_owned()
    } else {
        format!("the current context is now {name}")
    };

    file.update(|contexts| {
        if !name.is_embedded() {
            contexts.get(&name)?;
        }
        contexts.current = Some(name);
        Ok(message)
    })
}

fn remove(file: &ConfigFile, name: &ContextName) -> Result<String> {
    file.update(|contexts| {
        contexts.get(name)?;
        contexts.by_name.remove(name);

        match contexts.current.take_if(|current| current == name) {
            Some(_) => Ok(format!(
                "removed the context {name}; commands now run embedded, without a service"
            )),
            None => Ok(format!("removed the context {name}")),
        }
    })
}

/// One line of the result of `muster context list`.
#[derive(Serialize)]
struct ListedContext {
    name: ContextName,
    current: bool,
    /// The service's address, without any login.
    nats: Option<String>,
    cluster: Option<ClusterName>,
    creds: Option<PathBuf>,
    /// Why the context can't be used.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

impl ListedContext {
    fn new(name: ContextName, context: Context, current: &ContextName) -> Self {
        let (endpoint, problem) = match context.nats.endpoint() {
            Ok(endpoint) => (endpoint, None),
            Err(error) => (None, Some(error.message().to_owned())),
        };

        Self {
            current: name == *current,
            name,
            nats: endpoint.map(|endpoint| endpoint.to_string()),
            cluster: context.cluster,
            creds: context.nats.creds,
            problem,
        }
    }

    fn row(&self) -> [String; 5] {
        [
            if self.current { "*" } else { "" }.to_owned(),
            self.name.to_string(),
            or_dash(self.nats.as_ref()),
            or_dash(self.cluster.as_ref()),
            or_dash(self.creds.as_ref().map(|path| path.display())),
        ]
    }
}

fn list(file: &ConfigFile, format: Format) -> Result<Status> {
    let contexts = file.load()?;
    let current = context_in_variable()?.or_else(|| contexts.current.clone());
    let current = current.unwrap_or_else(ContextName::embedded);
    if !current.is_embedded()
        && let Err(error) = contexts.get(&current)
    {
        let cause = error.message();
        display::advice(&format!(
            "warning: the current context can't be used: {cause}"
        ));
    }

    let listed: Vec<_> = (contexts.by_name.into_iter())
        .map(|(name, context)| ListedContext::new(name, context, &current))
        .collect();
    let header = ["CURRENT", "NAME", "SERVICE", "CLUSTER", "CREDENTIALS"];
    display::list(format, &listed, header, ListedContext::row);

    if format == Format::Table {
        for ListedContext { name, problem, .. } in &listed {
            if let Some(problem) = problem {
                display::advice(&format!("warning: context {name}: {problem}"));
            }
        }
        if current.is_embedded() {
            display::note("no context is current, so commands run embedded by default");
        }
        warn_of_overriding_variables();
    }
    Ok(Status::Success)
}

fn warn_of_overriding_variables() {
    for name in ["MUSTER_CONTEXT", "NATS_URL", "NATS_CREDS", "MUSTER_CLUSTER"] {
        if std::env::var_os(name).is_some_and(|value| !value.is_empty()) {
            display::note(&format!(
                "note: {name} is set, and overrides the saved settings; `unset {name}` removes it"
            ));
        }
    }
}
