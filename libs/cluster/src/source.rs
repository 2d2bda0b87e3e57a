//! Loading kubeconfigs, by kubectl's rules where kube's own differ.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{AuthInfo, Cluster as ClusterEntry, Kubeconfig, KubeconfigError};

use crate::error::{ConfigOrigin, Error};
use crate::text::bare_host;

/// A choice of kubeconfig, and of one of its contexts.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// A kubeconfig file. The default is the files in `KUBECONFIG`, else `~/.kube/config`, else
    /// the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// A context to use in place of the current one.
    pub context: Option<String>,
}

/// A client's configuration, with the name by which users know its cluster.
pub(crate) struct NamedConfig {
    pub(crate) name: String,
    pub(crate) config: Config,
}

impl Source {
    /// Returns the files that are merged. One that does not exist is left out.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.candidates();
        files.retain(|file| file.exists());
        files
    }

    /// Reads and merges the files, and returns the chosen context.
    pub(crate) fn read(&self) -> Result<NamedConfig, Error> {
        let files = self.files();
        if files.is_empty() {
            return self.read_service_account();
        }

        let mut merged = Kubeconfig::default();
        for file in &files {
            merged = read_file(file)
                .and_then(|next| merged.merge(next))
                .map_err(|error| {
                    kubeconfig_error(std::slice::from_ref(file), describe_without_content(&error))
                })?;
        }
        if let Some(context) = &self.context {
            merged.current_context = Some(context.clone());
        }

        resolve_current_context(merged).map_err(|cause| kubeconfig_error(&files, cause))
    }

    /// Uses the pod's service account, unless a kubeconfig or a context was asked for.
    fn read_service_account(&self) -> Result<NamedConfig, Error> {
        let is_default = self.kubeconfig.is_none() && self.context.is_none();
        if is_default && let Ok(config) = Config::incluster() {
            let name = "in-cluster".to_owned();
            return Ok(NamedConfig { name, config });
        }

        let cause = "there is no such file".to_owned();
        Err(kubeconfig_error(&self.candidates(), cause))
    }

    /// Returns the absolute paths at which kubeconfigs are looked for.
    fn candidates(&self) -> Vec<PathBuf> {
        let files = match &self.kubeconfig {
            Some(file) => vec![file.clone()],
            None => default_files(),
        };
        files
            .into_iter()
            .map(|file| std::path::absolute(&file).unwrap_or(file))
            .collect()
    }
}

fn default_files() -> Vec<PathBuf> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let listed: Vec<_> = std::env::split_paths(&variable)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    if !listed.is_empty() {
        return listed;
    }

    let home = std::env::home_dir().unwrap_or_default();
    vec![home.join(".kube/config")]
}

/// Reads one file. kube accepts UTF-8, and UTF-16 with a byte order mark, and refuses all else.
fn read_file(path: &Path) -> Result<Kubeconfig, KubeconfigError> {
    let mut kubeconfig = Kubeconfig::read_from(path)?;

    // An empty current-context must not hide that of a later file.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

fn kubeconfig_error(files: &[PathBuf], cause: String) -> Error {
    let paths: Vec<_> = files
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    let name = format!("the kubeconfig {}", paths.join(" with "));
    Error::config(ConfigOrigin::Kubeconfig, name, cause)
}

/// Formats kube's error without the parser's message, which quotes the file and so its keys.
pub(crate) fn describe_without_content(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(location) => {
                format!(
                    "it is not a kubeconfig in YAML; see line {}",
                    location.line()
                )
            }
            None => "it is not a kubeconfig in YAML".to_owned(),
        },
        other => other.to_string(),
    }
}

/// Returns the configuration of the current context, under that context's name.
pub(crate) fn resolve_current_context(mut kubeconfig: Kubeconfig) -> Result<NamedConfig, String> {
    let Some(name) = kubeconfig.current_context.clone() else {
        let known = context_names(&kubeconfig);
        return Err(format!(
            "it has no current-context; its contexts are [{known}]"
        ));
    };

    let cluster = cluster_of_context(&mut kubeconfig, &name)?;
    add_missing_scheme(cluster);
    let own_proxy = cluster.proxy_url.as_ref().and_then(|url| url.parse().ok());

    let mut config =
        Config::try_from(kubeconfig).map_err(|error| describe_without_content(&error))?;
    if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
        return Err("its certificate-authority holds no certificate in PEM".to_owned());
    }

    let is_plain_http = config.cluster_url.scheme_str() == Some("http");
    if own_proxy.is_some() {
        // NO_PROXY does not override a cluster's own proxy.
        config.proxy_url = own_proxy;
    } else if is_plain_http || is_loopback(&config.cluster_url) {
        // HTTPS_PROXY is for neither of these.
        config.proxy_url = None;
    }
    if is_plain_http {
        // No credential is sent in clear text.
        config.auth_info = AuthInfo::default();
    }
    Ok(NamedConfig { name, config })
}

fn context_names(kubeconfig: &Kubeconfig) -> String {
    let contexts = kubeconfig.contexts.iter();
    let names: Vec<_> = contexts.map(|entry| entry.name.as_str()).collect();
    names.join(", ")
}

fn cluster_of_context<'a>(
    kubeconfig: &'a mut Kubeconfig,
    name: &str,
) -> Result<&'a mut ClusterEntry, String> {
    let context = kubeconfig.contexts.iter().find(|entry| entry.name == name);
    let Some(context) = context.and_then(|entry| entry.context.as_ref()) else {
        let known = context_names(kubeconfig);
        return Err(format!(
            "it has no context {name}; its contexts are [{known}]"
        ));
    };

    let wanted = &context.cluster;
    kubeconfig
        .clusters
        .iter_mut()
        .find(|entry| entry.name == *wanted)
        .and_then(|entry| entry.cluster.as_mut())
        .ok_or_else(|| format!("its context {name} names the cluster {wanted:?}, which it lacks"))
}

/// Makes a URL of a server that is written as `HOST:PORT`. It gets HTTPS if it has a TLS setting.
fn add_missing_scheme(cluster: &mut ClusterEntry) {
    let uses_tls = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true);

    if let Some(server) = &mut cluster.server
        && !server.contains("://")
    {
        let scheme = if uses_tls { "https://" } else { "http://" };
        server.insert_str(0, scheme);
    }
}

fn is_loopback(url: &http::Uri) -> bool {
    let host = bare_host(url).unwrap_or_default();
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
