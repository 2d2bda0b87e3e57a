//! Loading kubeconfigs, by kubectl's rules where kube's own differ.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use kube::Config;
use kube::config::{
    AuthInfo, Cluster as ClusterEntry, Context, ExecAuthCluster, Kubeconfig, KubeconfigError,
};
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::error::{ConfigOrigin, Error};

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
    if is_truncated_utf16(path).unwrap_or(false) {
        let error = io::ErrorKind::InvalidData.into();
        return Err(KubeconfigError::ReadConfig(error, path.to_owned()));
    }
    let mut kubeconfig = Kubeconfig::read_from(path)?;

    // An empty current-context must not hide that of a later file.
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

/// Returns whether a file is UTF-16 that ends in half a code unit, on which kube panics.
fn is_truncated_utf16(path: &Path) -> io::Result<bool> {
    // A pipe can be read only once, so it is left to kube.
    let metadata = path.metadata()?;
    if !metadata.is_file() || metadata.len().is_multiple_of(2) {
        return Ok(false);
    }

    let mut byte_order_mark = [0; 2];
    File::open(path)?.read_exact(&mut byte_order_mark)?;
    Ok(matches!(byte_order_mark, [0xff, 0xfe] | [0xfe, 0xff]))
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
                format!("it is not a valid kubeconfig; see line {}", location.line())
            }
            None => "it is not a valid kubeconfig".to_owned(),
        },
        KubeconfigError::ReadConfig(cause, _) if cause.kind() == io::ErrorKind::InvalidData => {
            "it is not UTF-8 text; save it as UTF-8".to_owned()
        }
        other => other.to_string(),
    }
}

/// Returns the configuration of the current context, under that context's name.
///
/// kube's own conversion can't be used: it fails on proxy variables that kubectl accepts.
pub(crate) fn resolve_current_context(kubeconfig: Kubeconfig) -> Result<NamedConfig, String> {
    let Some(name) = kubeconfig.current_context.clone() else {
        let known = context_names(&kubeconfig);
        return Err(format!(
            "it has no current-context; its contexts are [{known}]"
        ));
    };

    let (context, mut entry) = context_and_cluster(&kubeconfig, &name)?;
    add_missing_scheme(&mut entry);
    let cluster =
        ExecAuthCluster::try_from(&entry).map_err(|error| describe_without_content(&error))?;

    let mut config = server_config(&cluster)?;
    config.disable_compression = entry.disable_compression.unwrap_or_default();
    if let Some(namespace) = &context.namespace {
        config.default_namespace.clone_from(namespace);
    }
    // No credential is sent in clear text.
    if config.cluster_url.scheme_str() != Some("http") {
        config.auth_info = user_of(&kubeconfig, context);
    }
    if let Some(plugin) = &mut config.auth_info.exec
        && plugin.provide_cluster_info
    {
        plugin.cluster = Some(cluster);
    }
    Ok(NamedConfig { name, config })
}

/// Returns the part of a configuration that says how to reach and verify the server.
fn server_config(cluster: &ExecAuthCluster) -> Result<Config, String> {
    let server = cluster.server.as_ref().ok_or("its cluster has no server")?;
    let server = server
        .parse()
        .map_err(|error| format!("its server is not a URL: {error}"))?;

    let mut config = Config::new(server);
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.proxy_url =
        muster_proxy::for_server(&config.cluster_url, cluster.proxy_url.as_deref(), |name| {
            std::env::var(name).ok()
        })?;

    if let Some(pem) = &cluster.certificate_authority_data {
        let certificates = CertificateDer::pem_slice_iter(pem).flatten();
        let authorities: Vec<_> = certificates.map(|der| der.to_vec()).collect();
        if authorities.is_empty() {
            return Err("its certificate-authority contains no PEM-encoded certificate".to_owned());
        }
        config.root_cert = Some(authorities);
    }
    Ok(config)
}

/// Returns a context's user. As in kubectl, one that is missing is anonymous.
fn user_of(kubeconfig: &Kubeconfig, context: &Context) -> AuthInfo {
    let mut users = kubeconfig.auth_infos.iter();
    users
        .find(|entry| Some(&entry.name) == context.user.as_ref())
        .and_then(|entry| entry.auth_info.clone())
        .unwrap_or_default()
}

fn context_names(kubeconfig: &Kubeconfig) -> String {
    let contexts = kubeconfig.contexts.iter();
    let names: Vec<_> = contexts.map(|entry| entry.name.as_str()).collect();
    names.join(", ")
}

fn context_and_cluster<'a>(
    kubeconfig: &'a Kubeconfig,
    name: &str,
) -> Result<(&'a Context, ClusterEntry), String> {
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
        .iter()
        .find(|entry| entry.name == *wanted)
        .and_then(|entry| Some((context, entry.cluster.clone()?)))
        .ok_or_else(|| {
            format!("its context {name} refers to the cluster {wanted:?}, which is not defined")
        })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::describe;

    const KUBECONFIG: &str = "clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]\n\
                              users: [{name: u, user: {}}]\n\
                              contexts: [{name: café, context: {cluster: c, user: u}}]\n\
                              current-context: café\n";

    /// Reads a kubeconfig with these bytes, and returns the name of its context.
    fn context_name(bytes: &[u8]) -> Result<String, Error> {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("edge.conf");
        std::fs::write(&path, bytes).unwrap();

        let source = Source {
            kubeconfig: Some(path),
            context: None,
        };
        Ok(source.read()?.name)
    }

    fn utf16() -> Vec<u8> {
        let text = format!("\u{feff}{KUBECONFIG}");
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn utf_8_and_utf_16_are_read() {
        let with_mark = format!("\u{feff}{KUBECONFIG}");

        for bytes in [KUBECONFIG.as_bytes(), with_mark.as_bytes(), &utf16()] {
            assert_eq!(context_name(bytes).unwrap(), "café");
        }
    }

    #[test]
    fn any_other_bytes_are_refused_with_the_files_name_and_the_fix() {
        let windows_1252 = [KUBECONFIG.as_bytes(), b"# caf\xe9\n"].concat();
        let mut truncated = utf16();
        truncated.pop();

        for bytes in [windows_1252, truncated] {
            let error = context_name(&bytes).unwrap_err();
            assert_eq!(error.config_origin(), Some(ConfigOrigin::Kubeconfig));

            let message = describe(&error);
            let expected = "edge.conf: it is not UTF-8 text; save it as UTF-8";
            assert!(message.ends_with(expected), "{message}");
        }
    }
}
