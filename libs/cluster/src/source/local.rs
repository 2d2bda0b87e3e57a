//! Kubeconfigs, by kubectl's rules where kube's own differ.

use std::net::IpAddr;
use std::path::PathBuf;

use kube::Config;
use kube::config::{Kubeconfig, KubeconfigError};

use crate::{ConfigOrigin, Error};

/// Which kubeconfig, and which of its contexts.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// A kubeconfig file. Without one: those in `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// A context other than the current one.
    pub context: Option<String>,
}

impl Source {
    /// The context's name, and its configuration.
    pub(crate) fn load(&self) -> Result<(String, Config), Error> {
        let failed = |files: &[PathBuf], cause: String| {
            let names: Vec<_> = files
                .iter()
                .map(|file| file.display().to_string())
                .collect();
            Error::config(
                ConfigOrigin::Kubeconfig,
                format!("the kubeconfig {}", names.join(" with ")),
                cause,
            )
        };
        let files = self.files();
        if files.is_empty() {
            let in_pod = Config::incluster()
                .ok()
                .filter(|_| self.kubeconfig.is_none() && self.context.is_none());
            let config = in_pod
                .ok_or_else(|| failed(&self.candidates(), "there is no such file".to_owned()))?;
            return Ok(("in-cluster".to_owned(), config));
        }
        let mut merged = Kubeconfig::default();
        for file in &files {
            let merging = Kubeconfig::read_from(file).and_then(|mut next| {
                next.current_context.take_if(|name| name.is_empty());
                merged.merge(next)
            });
            merged =
                merging.map_err(|error| failed(std::slice::from_ref(file), explain(&error)))?;
        }
        merged.current_context = self.context.clone().or(merged.current_context);
        select(merged).map_err(|cause| failed(&files, cause))
    }

    /// The files that are merged. One that does not exist is left out.
    pub fn files(&self) -> Vec<PathBuf> {
        self.candidates()
            .into_iter()
            .filter(|file| file.exists())
            .collect()
    }

    fn candidates(&self) -> Vec<PathBuf> {
        let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
        let listed: Vec<_> = std::env::split_paths(&variable)
            .filter(|path| !path.as_os_str().is_empty())
            .collect();
        let files = match &self.kubeconfig {
            Some(file) => vec![file.clone()],
            None if listed.is_empty() => vec![
                std::env::home_dir()
                    .unwrap_or_default()
                    .join(".kube/config"),
            ],
            None => listed,
        };
        files
            .into_iter()
            .map(|file| std::path::absolute(&file).unwrap_or(file))
            .collect()
    }
}

/// A parser's message quotes the file, which holds keys.
pub(super) fn explain(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => {
            let line = error
                .location()
                .map(|place| format!("; see line {}", place.line()))
                .unwrap_or_default();
            format!("it is not a kubeconfig in YAML{line}")
        }
        other => other.to_string(),
    }
}

/// The current context's name, and its configuration.
pub(super) fn select(mut all: Kubeconfig) -> Result<(String, Config), String> {
    let known = all
        .contexts
        .iter()
        .map(|context| context.name.as_str())
        .collect::<Vec<_>>()
        .join(", ");
    let name = all.current_context.clone().ok_or(format!(
        "it has no current-context; its contexts are [{known}]"
    ))?;
    let context = all
        .contexts
        .iter()
        .find(|context| context.name == name)
        .and_then(|named| named.context.as_ref());
    let wanted = &context
        .ok_or(format!(
            "it has no context {name}; its contexts are [{known}]"
        ))?
        .cluster;
    let cluster = all
        .clusters
        .iter_mut()
        .find(|named| named.name == *wanted)
        .and_then(|named| named.cluster.as_mut());
    let cluster = cluster.ok_or(format!(
        "its context {name} names the cluster {wanted:?}, which it lacks"
    ))?;

    let has_ca =
        cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some();
    let is_unverified = cluster.insecure_skip_tls_verify == Some(true);
    if let Some(server) = cluster
        .server
        .as_mut()
        .filter(|server| !server.contains("://"))
    {
        server.insert_str(
            0,
            if has_ca || is_unverified {
                "https://"
            } else {
                "http://"
            },
        );
    }
    let own_proxy = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    let mut config = Config::try_from(all).map_err(|error| explain(&error))?;
    if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
        return Err("its certificate-authority holds no certificate in PEM".to_owned());
    }
    // NO_PROXY does not override a cluster's own proxy, and HTTPS_PROXY is for neither loopback nor plain HTTP.
    let host = config
        .cluster_url
        .host()
        .unwrap_or_default()
        .trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let is_plain = config.cluster_url.scheme_str() == Some("http");
    config.proxy_url = own_proxy
        .and_then(|url| url.parse().ok())
        .or(config.proxy_url.filter(|_| !is_loopback && !is_plain));
    if is_plain {
        config.auth_info = kube::config::AuthInfo::default();
    }
    Ok((name, config))
}
