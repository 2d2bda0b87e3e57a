//! Builds a `Render` job from flags, or reads it from a file.

use std::path::{Path, PathBuf};

use muster_messages::document::Problem;
use muster_messages::job::{
    Cloud, Job, JoinSettings, Method, Network, Openshift, Profile, Render, RenderTarget,
};
use muster_messages::value::{
    Cidr, Image, Interface, Ip, LabelKey, LabelValue, MirrorUrl, Namespace, NodeIp, Period,
    Release, RuntimeEndpoint, ShellCommand, SshKey, Taint,
};

use super::inputs::read_unix_text;
use crate::error::{Error, Result};
use crate::flags::{
    KeadmFlags, MethodFlags, NodeFlags, PreparationFlags, parse_pair, parse_private,
};
use crate::input::read_job;

/// The flags that describe the machines.
#[derive(clap::Args)]
pub(super) struct RenderFlags {
    /// Job file of kind Render, instead of names, selectors and the other machine settings
    #[arg(short = 'f', value_name = "FILE")]
    job: Option<PathBuf>,
    /// Type of node: kubeadm, keadm (KubeEdge), openshift or openshift-legacy [default: kubeadm]
    #[arg(long, value_name = "PROFILE")]
    profile: Option<Profile>,
    /// Cloud that runs the machines, such as aws. Muster checks that the user-data fits its size limit. If the cluster has a cloud controller manager, also pass --kubelet-arg cloud-provider=external
    #[arg(long, value_name = "NAME")]
    cloud_provider: Option<Cloud>,
    /// SSH public key to authorize for the default user, or a file of keys (repeatable)
    #[arg(long, value_name = "FILE|KEY")]
    ssh_key: Vec<String>,
    /// Upgrade all packages first, and reboot if needed
    #[arg(long)]
    upgrade: bool,
    /// Label to add to the Nodes (repeatable)
    #[arg(long = "label", value_name = "K=V", value_parser = parse_pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// Taint to add to the Nodes (repeatable)
    #[arg(long = "taint", value_name = "K=V:EFFECT")]
    taints: Vec<Taint>,
    /// Shell command to run before the machine is set up (repeatable)
    #[arg(long = "command", value_name = "LINE")]
    commands: Vec<ShellCommand>,
    /// Tera template to use instead of the built-in one
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// How long each machine's bootstrap token is valid [default: 24h]
    #[arg(long, value_name = "TIME")]
    token_ttl: Option<Period>,
    /// Install no packages, because the machine image already has them
    #[arg(long)]
    no_install: bool,
    /// Socket of the container runtime in the machine image [default: containerd's]
    #[arg(long, value_name = "SOCKET")]
    runtime_endpoint: Option<RuntimeEndpoint>,
    /// Mirror of KubeEdge's releases from which the machines download keadm
    #[arg(long, value_name = "URL")]
    keadm_from: Option<String>,
    /// Static IP address with its prefix length, for a single machine (repeatable)
    #[arg(long, value_name = "IP/LENGTH")]
    address: Vec<Cidr>,
    /// Default gateway for --address
    #[arg(long, value_name = "IP")]
    gateway: Option<Ip>,
    /// Network interface for --address [default: the first one]
    #[arg(long, value_name = "NAME")]
    interface: Option<Interface>,
    /// DNS server for --address, or for openshift-legacy the cluster's DNS server (repeatable)
    #[arg(long, value_name = "IP")]
    dns: Vec<Ip>,
    #[command(flatten)]
    method: MethodFlags,
    #[command(flatten)]
    node: NodeFlags,
    #[command(flatten)]
    keadm: KeadmFlags,
    #[command(flatten)]
    preparation: PreparationFlags,
    #[command(flatten)]
    openshift: OpenshiftFlags,
}

/// The flags of the two OpenShift profiles.
#[derive(clap::Args)]
#[command(next_help_heading = "OpenShift")]
struct OpenshiftFlags {
    /// Machine config pool [default: worker]
    #[arg(long, value_name = "NAME")]
    pool: Option<Namespace>,
    /// URL of the machine config server, such as https://api-int.DOMAIN:22623 [default: read from the cluster]
    #[arg(long, value_name = "URL")]
    config_server: Option<MirrorUrl>,
    /// For openshift-legacy: OpenShift version
    #[arg(long)]
    version: Option<Release>,
    /// For openshift-legacy: container image that has hyperkube
    #[arg(long, value_name = "IMAGE")]
    hyperkube_image: Option<Image>,
    /// For openshift-legacy: URL of the CRI-O package
    #[arg(long, value_name = "URL")]
    crio_rpm: Option<MirrorUrl>,
    /// For openshift-legacy: do not set SELinux to permissive
    #[arg(long)]
    keep_selinux: bool,
    /// For openshift-legacy: do not disable firewalld
    #[arg(long)]
    keep_firewalld: bool,
}

impl RenderFlags {
    /// Returns the job in the file of `-f`, or else the one that the other flags describe for `machines`.
    pub(super) fn into_job(mut self, machines: Vec<RenderTarget>) -> Result<Render> {
        let file = self.job.take();
        if file.is_none() && machines.is_empty() {
            return Err(Error::bad_input(
                "no machine is selected; pass their names, --inventory, or a job file with -f",
            ));
        }
        let from_flags = self.job_from_flags(machines)?;
        let Some(file) = file else {
            return Ok(from_flags);
        };

        if from_flags != Render::default() {
            return Err(Error::bad_input(
                "-f can't be combined with flags that describe the machines; move those \
                 settings into the job file",
            ));
        }
        match read_job(&file)? {
            Job::Render(render) => Ok(*render),
            other => Err(Error::bad_input(format!(
                "the file holds a {} job, not a Render job; run it with `muster submit -f {}`",
                other.job_kind(),
                muster_ssh::quote(&file.to_string_lossy())
            ))),
        }
    }

    fn job_from_flags(self, machines: Vec<RenderTarget>) -> Result<Render> {
        let mut render = Render::default();
        let settings = &mut render.settings;

        let join = JoinSettings::from(self.method);
        settings.kubeadm = join.kubeadm;
        settings.keadm = join.keadm;
        self.keadm.write_into(&mut settings.keadm);
        settings.keadm.from = parse_private(self.keadm_from)?;
        settings.profile = choose_profile(self.profile, join.method)?;

        settings.cloud_provider = self.cloud_provider;
        for key_or_path in &self.ssh_key {
            settings.ssh_keys.extend(read_ssh_keys(key_or_path)?);
        }
        settings.upgrade = self.upgrade;
        settings.labels = self.labels.into_iter().collect();
        settings.taints = self.taints;
        let node = self.node.into_settings()?;
        settings.kubelet_args = node.kubelet_args;
        settings.ignore_preflight_errors = node.ignore_preflight_errors;
        settings.commands = self.commands;
        settings.template = self.template.as_deref().map(read_unix_text).transpose()?;
        settings.token_ttl = self.token_ttl;
        settings.no_install = self.no_install;
        settings.runtime_endpoint = self.runtime_endpoint;
        settings.preparation = self.preparation.into_preparation()?;
        self.openshift.write_into(&mut settings.openshift);

        let mut network = Network::default();
        network.addresses = self.address;
        network.gateway = self.gateway;
        network.interface = self.interface;
        if settings.profile == Profile::OpenshiftLegacy {
            settings.openshift.dns = self.dns;
        } else {
            network.dns = self.dns;
        }

        render.machines = with_addresses(machines, network, node.node_ip)?;
        Ok(render)
    }
}

impl OpenshiftFlags {
    fn write_into(self, openshift: &mut Openshift) {
        openshift.pool = self.pool;
        openshift.config_server = self.config_server;
        openshift.version = self.version;
        openshift.hyperkube_image = self.hyperkube_image;
        openshift.crio_rpm = self.crio_rpm;
        openshift.keep_selinux = self.keep_selinux;
        openshift.keep_firewalld = self.keep_firewalld;
    }
}

/// Returns the profile of `--profile`, or else of `--method`. If both are given, they must agree.
fn choose_profile(given: Option<Profile>, method: Option<Method>) -> Result<Profile> {
    let Some(method) = method else {
        return Ok(given.unwrap_or_default());
    };
    let implied = match method {
        Method::Keadm => Profile::Keadm,
        Method::Kubeadm => Profile::Kubeadm,
    };

    let profile = given.unwrap_or(implied);
    if profile != implied && profile != Profile::OpenshiftLegacy {
        return Err(Error::bad_input(format!(
            "--method, or a flag for that method, conflicts with --profile {profile}; remove \
             one of them"
        )));
    }
    Ok(profile)
}

/// Gives the machines the addresses in the flags. Only a single machine can have its own.
fn with_addresses(
    mut machines: Vec<RenderTarget>,
    network: Network,
    node_ip: Option<NodeIp>,
) -> Result<Vec<RenderTarget>> {
    let is_specific = node_ip
        .as_ref()
        .is_some_and(|ip| ip.addresses().next().is_some());
    if is_specific && machines.len() > 1 {
        return Err(Error::bad_input(
            "--node-ip works only for a single machine; for several, give each its own \
             nodeIp in a job file",
        ));
    }
    for machine in &mut machines {
        machine.node_ip = machine.node_ip.take().or(node_ip.clone());
    }

    if let [only] = machines.as_mut_slice() {
        only.network = network;
    } else if network != Network::default() {
        return Err(Error::bad_input(
            "a static address works only for a single machine; for several, set the network \
             of each machine in a job file",
        ));
    }
    Ok(machines)
}

/// Reads a value of `--ssh-key`: one public key, or the path of a file of them.
fn read_ssh_keys(key_or_path: &str) -> Result<Vec<SshKey>> {
    let path = Path::new(key_or_path);
    let text = if key_or_path.contains(' ') && !path.exists() {
        key_or_path.to_owned()
    } else {
        read_unix_text(path)?
    };

    let mut keys = Vec::new();
    for line in text.lines() {
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        // Only the first mistake is reported: the lines after it may be those of a private key.
        match line.parse::<SshKey>() {
            Ok(key) => keys.push(key),
            Err(error) => return Err(vec![Problem::new("--ssh-key", error.to_string())].into()),
        }
    }
    Ok(keys)
}
