//! Builds a machine's user-data from a `Render` job's settings and a profile.
//!
//! It needs no cluster, so the CLI also uses it offline. The templates are in `muster-render`.

use muster_cluster::certificate::Certificate;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{self, ExtraFile, RenderSettings, RenderTarget};
use muster_messages::sealed::RenderInputs;
use muster_messages::wire;
use muster_render::{File, Machine, Network, Pointer, Profile, Renderer, package};

use super::errors::render_failure;
use super::{legacy, sandbox};

/// Where Muster keeps its own files on a machine. A job may not write there.
const RESERVED_DIRECTORY: &str = "/var/lib/muster/";

/// Builds the user-data for any number of one job's machines.
pub struct UserDataBuilder<'a> {
    renderer: Renderer,
    settings: &'a RenderSettings,
    inputs: RenderInputs,
}

impl<'a> UserDataBuilder<'a> {
    /// Returns a builder for a job's settings and its decrypted inputs.
    ///
    /// Fails if the job's template is invalid, or a file would go in Muster's own directory.
    pub fn new(settings: &'a RenderSettings, inputs: RenderInputs) -> Result<Self, Failure> {
        for file in settings.files.iter().chain(&inputs.files) {
            if file.path.starts_with(RESERVED_DIRECTORY) {
                return Err(Failure::new(
                    Code::RENDER_INPUT,
                    format!(
                        "{} is in a directory that is reserved for Muster",
                        file.path
                    ),
                    "choose another path",
                ));
            }
        }

        Ok(Self {
            renderer: Renderer::new(settings.template.as_deref()).map_err(render_failure)?,
            settings,
            inputs,
        })
    }

    /// Returns the profile and warnings about it, or `None` if the profile needs a cluster.
    pub fn offline_profile(&self) -> Result<Option<(Profile, Vec<Check>)>, Failure> {
        let Some(ca) = &self.inputs.ca else {
            return Ok(None);
        };
        let has_config_server = self.settings.openshift.config_server.is_some();

        match (self.settings.profile, &self.inputs.kubeconfig) {
            (job::Profile::OpenshiftLegacy, Some(kubeconfig)) => {
                self.legacy_profile(kubeconfig, ca, None).map(Some)
            }
            (job::Profile::Openshift, _) if has_config_server => {
                let encoded_ca = package::base64(ca.as_bytes());
                let profile = self.pointer_profile(Pointer {
                    source: String::new(),
                    ca_url: format!("data:text/plain;charset=utf-8;base64,{encoded_ca}"),
                });
                Ok(Some((profile, check_ca(ca))))
            }
            _ => Ok(None),
        }
    }

    /// Builds one machine's user-data, compressed if the job says so.
    ///
    /// Fails if it is larger than the machine's cloud allows.
    pub fn build(&self, target: &RenderTarget, profile: &Profile) -> Result<Vec<u8>, Failure> {
        let machine = self.machine(target);
        let text = self.renderer.render(&machine, profile);
        self.package(text.map_err(render_failure)?, &machine)
    }

    /// Builds like [`Self::build`], but runs a job's own template with limited time and memory.
    ///
    /// The sandbox is a child process of the current program; see [`FILL_TEMPLATE`].
    ///
    /// [`FILL_TEMPLATE`]: crate::FILL_TEMPLATE
    pub async fn build_sandboxed(
        &self,
        target: &RenderTarget,
        profile: &Profile,
    ) -> Result<Vec<u8>, Failure> {
        let Some(template) = &self.settings.template else {
            return self.build(target, profile);
        };

        let machine = self.machine(target);
        let request = wire::json(&(template, Renderer::values(&machine, profile)));
        self.package(sandbox::fill(request).await?, &machine)
    }

    /// Wraps a machine's user-data in a seed image for cloud-init's NoCloud data source.
    pub fn seed_image(target: &RenderTarget, user_data: &[u8]) -> Result<Vec<u8>, Failure> {
        let name = &target.name;
        let instance_id = format!("{name}-{}", &wire::sha256_hex(user_data)[..12]);
        let network = static_network(&target.network);

        package::seed_image(user_data, name, &instance_id, network.as_ref()).map_err(render_failure)
    }

    /// Returns the name of the OpenShift pool that the machines join.
    pub(super) fn pool(&self) -> &str {
        self.settings.openshift.pool.as_deref().unwrap_or("worker")
    }

    /// Returns the `openshift` profile. A config server in the job overrides the one in `pointer`.
    pub(super) fn pointer_profile(&self, mut pointer: Pointer) -> Profile {
        if let Some(server) = &self.settings.openshift.config_server {
            pointer.source = format!("{server}/config/{}", self.pool());
        }
        Profile::Pointer(pointer)
    }

    /// Returns the `openshift-legacy` profile, and warnings about it.
    ///
    /// A pull secret in the job overrides `default_pull_secret`.
    pub(super) fn legacy_profile(
        &self,
        kubeconfig: &str,
        ca: &str,
        default_pull_secret: Option<&str>,
    ) -> Result<(Profile, Vec<Check>), Failure> {
        let pull_secret = self.inputs.pull_secret.as_deref().or(default_pull_secret);
        let files = legacy::Files {
            kubeconfig,
            ca,
            pull_secret: pull_secret.unwrap_or_default(),
            cloud_config: self.inputs.cloud_config.as_deref().unwrap_or_default(),
        };

        let mut warnings = check_ca(ca);
        warnings.extend(legacy::check(self.settings, &files)?);
        let profile = Profile::Legacy(legacy::values(self.settings, &files));
        Ok((profile, warnings))
    }

    /// Returns the template's values for one machine.
    fn machine(&self, target: &RenderTarget) -> Machine {
        let settings = self.settings;
        let host = settings.host_settings(target);
        let labels = host
            .labels
            .iter()
            .map(|(key, value)| (key.to_string(), value.to_string()));
        let files = settings.files.iter().chain(&self.inputs.files);

        Machine {
            name: target.name.to_string(),
            labels: labels.collect(),
            taints: strings(&host.taints),
            ssh_keys: strings(&settings.ssh_keys),
            files: files.map(file).collect(),
            commands: strings(&settings.commands),
            network: static_network(&target.network),
            cloud_provider: settings.cloud_provider.map(|cloud| cloud.to_string()),
            upgrade: settings.upgrade,
        }
    }

    /// Compresses user-data if the job says so, and checks it against its cloud's size limit.
    fn package(&self, text: String, machine: &Machine) -> Result<Vec<u8>, Failure> {
        let user_data = if self.settings.gzip {
            package::gzip(text.as_bytes())
        } else {
            text.into_bytes()
        };

        let cloud = machine.cloud_provider.as_deref().unwrap_or_default();
        package::check_size(user_data.len(), cloud).map_err(render_failure)?;
        Ok(user_data)
    }
}

fn file(extra: &ExtraFile) -> File {
    File {
        path: extra.path.to_string(),
        mode: extra.mode.as_deref().unwrap_or("0600").to_owned(),
        content: extra.content.clone(),
        base64: extra.base64,
    }
}

/// Returns a machine's network configuration, or `None` if it has no static address.
fn static_network(network: &job::Network) -> Option<Network> {
    if network.addresses.is_empty() {
        return None;
    }
    Some(Network {
        interface: network.interface.as_ref().map(ToString::to_string),
        addresses: strings(&network.addresses),
        gateway: network.gateway.as_ref().map(ToString::to_string),
        dns: strings(&network.dns),
    })
}

fn strings(values: &[impl ToString]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

/// Returns a warning if `ca` holds no certificate.
fn check_ca(ca: &str) -> Vec<Check> {
    if !Certificate::all_in(ca.as_bytes()).is_empty() {
        return Vec::new();
    }
    vec![Check::warning(
        Code::RENDER_INPUT,
        "the CA is not a PEM-encoded certificate",
        "pass the cluster's CA certificate",
    )]
}
