//! A `Render` job, from flags or from a file.

use std::path::{Path, PathBuf};

use muster_messages::api::ApiError;
use muster_messages::job::{Blank, Cloud, Job, JoinSettings, Method, Profile, Render};
use muster_messages::value::{
    Cidr, Image, Interface, Ip, LabelKey, LabelValue, MirrorUrl, Namespace, NodeName, Period,
    Release, RuntimeEndpoint, ShellCommand, SshKey, Taint,
};

use super::inputs::text_of;
use crate::commands::offline;
use crate::error::{Error, Result};
use crate::flags::{self, EntranceFlags, KeadmFlags, PreparationFlags, pair};

#[derive(clap::Args)]
pub(super) struct RenderFlags {
    /// A machine's name; may be repeated
    #[arg(long = "name", value_name = "NAME", required_unless_present = "job", num_args = 1..)]
    names: Vec<NodeName>,
    /// A Render job, in place of --name and the flags that describe the machines
    #[arg(short = 'f', value_name = "JOB", conflicts_with = "names")]
    job: Option<PathBuf>,
    /// What the machines become [default: kubeadm]
    #[arg(long, value_name = "kubeadm|keadm|openshift|openshift-legacy")]
    profile: Option<Profile>,
    /// Their cloud, such as aws, whose limit on the size is checked
    #[arg(long, value_name = "NAME")]
    cloud_provider: Option<Cloud>,
    /// A public key for the default user, or a file of them; may be repeated
    #[arg(long, value_name = "FILE|KEY")]
    ssh_key: Vec<String>,
    /// Upgrade all packages first, and reboot if that needs it
    #[arg(long)]
    upgrade: bool,
    /// A label for the Nodes; may be repeated
    #[arg(long = "label", value_name = "K=V", value_parser = pair::<LabelKey, LabelValue>)]
    labels: Vec<(LabelKey, LabelValue)>,
    /// A taint for the Nodes; may be repeated
    #[arg(long = "taint", value_name = "K=V:EFFECT")]
    taints: Vec<Taint>,
    /// A command for sh, run before the set-up; may be repeated
    #[arg(long = "command", value_name = "LINE")]
    commands: Vec<ShellCommand>,
    /// A Tera template, in place of the profile's
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
    /// How long each machine's bootstrap token lasts [default: 24h]
    #[arg(long, value_name = "TIME")]
    token_ttl: Option<Period>,
    /// Install no package, for images that have them
    #[arg(long)]
    no_install: bool,
    /// The socket of the image's own runtime [default: containerd]
    #[arg(long, value_name = "SOCKET")]
    runtime_endpoint: Option<RuntimeEndpoint>,
    /// A mirror of KubeEdge's releases, which the machines reach too
    #[arg(long, value_name = "URL")]
    keadm_from: Option<String>,
    /// A static address, for a single machine; may be repeated
    #[arg(long, value_name = "IP/LENGTH")]
    address: Vec<Cidr>,
    /// Its default route
    #[arg(long, value_name = "IP")]
    gateway: Option<Ip>,
    /// Its interface [default: the first]
    #[arg(long, value_name = "NAME")]
    interface: Option<Interface>,
    /// Its name server, or for openshift-legacy the cluster's; may be repeated
    #[arg(long, value_name = "IP")]
    dns: Vec<Ip>,
    #[command(flatten)]
    entrance: EntranceFlags,
    #[command(flatten)]
    keadm: KeadmFlags,
    #[command(flatten)]
    preparation: PreparationFlags,
    #[command(flatten)]
    openshift: OpenshiftFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "OpenShift")]
struct OpenshiftFlags {
    /// The machine config pool [default: worker]
    #[arg(long, value_name = "NAME")]
    pool: Option<Namespace>,
    /// The machine-config server, as https://api-int.DOMAIN:22623 [default: as the cluster has it]
    #[arg(long, value_name = "URL")]
    config_server: Option<MirrorUrl>,
    /// Legacy: OpenShift's version
    #[arg(long)]
    version: Option<Release>,
    /// Legacy: the image that holds hyperkube
    #[arg(long, value_name = "IMAGE")]
    hyperkube_image: Option<Image>,
    /// Legacy: CRI-O's package
    #[arg(long, value_name = "URL")]
    crio_rpm: Option<MirrorUrl>,
    /// Legacy: do not make SELinux permissive
    #[arg(long)]
    keep_selinux: bool,
    /// Legacy: do not turn firewalld off
    #[arg(long)]
    keep_firewalld: bool,
}

impl RenderFlags {
    pub(super) fn read(mut self) -> Result<Render> {
        let file = self.job.take();
        let described = self.describe()?;
        let Some(file) = file else {
            return Ok(described);
        };
        if described != Render::default() {
            return Err(Error::bad_input(
                "with -f, the job file alone describes the machines; move those flags into it",
            ));
        }
        match offline::read_job(&file)? {
            Job::Render(render) => Ok(*render),
            other => Err(Error::bad_input(format!(
                "that is a {} job; run it with `muster submit`",
                other.kind()
            ))),
        }
    }

    fn describe(self) -> Result<Render> {
        let (mut render, join) = (Render::default(), JoinSettings::from(self.entrance));
        let settings = &mut render.settings;
        (settings.keadm, settings.kubeadm) = (join.keadm, join.kubeadm);
        self.keadm.apply_to(&mut settings.keadm);
        settings.keadm.from = flags::targets(self.keadm_from.as_slice())?.pop();
        settings.profile = self
            .profile
            .or((join.method == Some(Method::Keadm)).then_some(Profile::Keadm))
            .unwrap_or_default();
        if join
            .method
            .is_some_and(|method| method.to_string() != settings.profile.to_string())
            && settings.profile != Profile::OpenshiftLegacy
        {
            return Err(Error::bad_input(format!(
                "--method, or a flag of that method, does not fit the profile {}",
                settings.profile
            )));
        }
        settings.cloud_provider = self.cloud_provider;
        settings.ssh_keys = self
            .ssh_key
            .iter()
            .map(|given| ssh_keys(given))
            .collect::<Result<Vec<_>>>()?
            .concat();
        settings.upgrade = self.upgrade;
        settings.labels = self.labels.into_iter().collect();
        settings.taints = self.taints;
        settings.commands = self.commands;
        settings.template = self.template.as_deref().map(text_of).transpose()?;
        settings.token_ttl = self.token_ttl;
        settings.no_install = self.no_install;
        settings.runtime_endpoint = self.runtime_endpoint;
        settings.preparation = self.preparation.read()?;

        let (openshift, flags) = (&mut settings.openshift, self.openshift);
        (openshift.pool, openshift.config_server, openshift.version) =
            (flags.pool, flags.config_server, flags.version);
        (openshift.hyperkube_image, openshift.crio_rpm) = (flags.hyperkube_image, flags.crio_rpm);
        (openshift.keep_selinux, openshift.keep_firewalld) =
            (flags.keep_selinux, flags.keep_firewalld);

        let mut network = muster_messages::job::Network::default();
        (network.addresses, network.gateway, network.interface) =
            (self.address, self.gateway, self.interface);
        *(if settings.profile == Profile::OpenshiftLegacy {
            &mut openshift.dns
        } else {
            &mut network.dns
        }) = self.dns;
        render.machines = self.names.into_iter().map(Blank::from).collect();
        match &mut render.machines[..] {
            [only] => only.network = network,
            _ if network == Default::default() => {}
            _ => {
                return Err(Error::bad_input(
                    "a static address is for one machine; list several in a job file",
                ));
            }
        }
        Ok(render)
    }
}

fn ssh_keys(given: &str) -> Result<Vec<SshKey>> {
    let text = if given.contains(' ') && !Path::new(given).exists() {
        given.to_owned()
    } else {
        text_of(Path::new(given))?
    };
    // The first mistake is enough, and the lines after it may be those of a private key.
    let lines = text
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let problem = |error| {
        ApiError::from(vec![muster_messages::document::Problem::new(
            "--ssh-key",
            format!("{error}"),
        )])
        .into()
    };
    lines.map(|line| line.parse().map_err(problem)).collect()
}
