//! Turns a `Render` job's settings into user-data. It needs no cluster, so the CLI also uses it offline.

mod confined;

use muster_cluster::certificate::Certificate;
use muster_messages::check::Check;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::{self, Blank, ExtraFile, Network, RenderSettings};
use muster_messages::ticket::RenderInputs;
use muster_messages::wire;
use muster_render::{File, Legacy, Machine, Pointer, Profile, Renderer, package};

pub use self::confined::{FILL_TEMPLATE, fill_template};

const CRIO_RPM: &str = "https://cbs.centos.org/kojifiles/packages/cri-o/1.13.11/1.el7/x86_64/cri-o-1.13.11-1.el7.x86_64.rpm";

/// Makes the user-data of any number of one job's machines.
pub struct Press<'a> {
    renderer: Renderer,
    settings: &'a RenderSettings,
    inputs: RenderInputs,
}

impl<'a> Press<'a> {
    /// Fails if the job's template has a mistake.
    pub fn new(settings: &'a RenderSettings, inputs: RenderInputs) -> Result<Self, Failure> {
        if let Some(file) = settings
            .files
            .iter()
            .chain(&inputs.files)
            .find(|file| file.path.starts_with("/var/lib/muster/"))
        {
            return Err(Failure::new(
                Code::RENDER_INPUT,
                format!("{} is in Muster's own folder", file.path),
                "choose another path",
            ));
        }
        Ok(Self {
            renderer: Renderer::new(settings.template.as_deref()).map_err(failure)?,
            settings,
            inputs,
        })
    }

    /// The profile, if the inputs alone settle it, and what is doubtful about them.
    pub fn offline_profile(&self) -> Result<Option<(Profile, Vec<Check>)>, Failure> {
        let (
            RenderInputs {
                kubeconfig,
                ca,
                pull_secret,
                ..
            },
            openshift,
        ) = (&self.inputs, &self.settings.openshift);
        match (self.settings.profile, kubeconfig, ca) {
            (job::Profile::OpenshiftLegacy, Some(kubeconfig), Some(ca)) => self
                .legacy(kubeconfig, ca, pull_secret.as_deref())
                .map(Some),
            (job::Profile::Openshift, _, Some(ca)) if openshift.config_server.is_some() => {
                let ca_url = format!(
                    "data:text/plain;charset=utf-8;base64,{}",
                    package::base64(ca.as_bytes())
                );
                Ok(Some((
                    self.pointer(Pointer {
                        source: String::new(),
                        ca_url,
                    }),
                    doubt_ca(ca).into_iter().collect(),
                )))
            }
            _ => Ok(None),
        }
    }

    /// The job's own server comes before the one that was found.
    pub(crate) fn pointer(&self, found: Pointer) -> Profile {
        let given = self
            .settings
            .openshift
            .config_server
            .as_ref()
            .map(|server| format!("{server}/config/{}", self.pool()));
        Profile::Pointer(Pointer {
            source: given.unwrap_or(found.source),
            ..found
        })
    }

    pub(crate) fn pool(&self) -> &str {
        self.settings.openshift.pool.as_deref().unwrap_or("worker")
    }

    pub(crate) fn legacy(
        &self,
        kubeconfig: &str,
        ca: &str,
        pull_secret: Option<&str>,
    ) -> Result<(Profile, Vec<Check>), Failure> {
        let pull_secret = self
            .inputs
            .pull_secret
            .as_deref()
            .or(pull_secret)
            .unwrap_or_default();
        let registries = serde_json::from_str::<serde_json::Map<_, _>>(pull_secret)
            .ok()
            .filter(|object| !object.is_empty())
            .ok_or_else(|| {
                let fix = "give it with --pull-secret FILE, or in OPENSHIFT_DOCKER_CFG";
                Failure::new(
                    Code::RENDER_INPUT,
                    "the pull secret is missing, or is not a JSON object",
                    fix,
                )
            })?;
        let openshift = &self.settings.openshift;
        let minor = openshift
            .version
            .as_deref()
            .and_then(|version| version.rsplit_once('.'))
            .unwrap_or_default()
            .0;
        let doubts = [
            (
                !registries.contains_key("auths"),
                "the pull secret has no auths",
                "use the one from Red Hat's console",
            ),
            (
                kubeconfig.contains("client-key-data"),
                "the kubeconfig has a client key, which may be an administrator's",
                "use a bootstrap token",
            ),
            (
                openshift.dns.is_empty(),
                "no name server is given, so pods will not find Services",
                "give the cluster's with --dns",
            ),
            (
                true,
                "the kubelet's CSRs need an approver",
                "follow the machine with `muster monitor --approve-csrs`, or approve them by hand",
            ),
        ];
        let doubts = doubts
            .into_iter()
            .filter(|(holds, ..)| *holds)
            .map(|(_, doubt, fix)| Check::warning(Code::RENDER_INPUT, doubt, fix));
        let legacy = Legacy {
            hyperkube_image: openshift.hyperkube_image.as_ref().map_or_else(
                || format!("quay.io/openshift/origin-hyperkube:{minor}"),
                ToString::to_string,
            ),
            crio_rpm: openshift.crio_rpm.as_deref().unwrap_or(CRIO_RPM).to_owned(),
            dns: texts(&openshift.dns),
            cloud_config: self.inputs.cloud_config.clone().unwrap_or_default(),
            kubeconfig: kubeconfig.to_owned(),
            ca: ca.to_owned(),
            pull_secret: pull_secret.to_owned(),
            keep_selinux: openshift.keep_selinux,
            keep_firewalld: openshift.keep_firewalld,
        };
        Ok((
            Profile::Legacy(legacy),
            doubt_ca(ca).into_iter().chain(doubts).collect(),
        ))
    }

    /// One machine's user-data, compressed if the job says so, and within its cloud's limit.
    pub fn print(&self, blank: &Blank, profile: &Profile) -> Result<Vec<u8>, Failure> {
        let machine = self.machine(blank);
        self.package(
            self.renderer
                .render(&machine, profile)
                .map_err(failure)?
                .into_bytes(),
            &machine,
        )
    }

    /// The same, but a job's own template runs in a process whose time and memory are limited.
    pub async fn print_confined(
        &self,
        blank: &Blank,
        profile: &Profile,
    ) -> Result<Vec<u8>, Failure> {
        let Some(template) = &self.settings.template else {
            return self.print(blank, profile);
        };
        let machine = self.machine(blank);
        let request = wire::json(&(template, Renderer::values(&machine, profile)));
        self.package(confined::fill(request).await?.into_bytes(), &machine)
    }

    fn package(&self, plain: Vec<u8>, machine: &Machine) -> Result<Vec<u8>, Failure> {
        let user_data = if self.settings.gzip {
            package::gzip(&plain)
        } else {
            plain
        };
        package::check_size(
            user_data.len(),
            machine.cloud_provider.as_deref().unwrap_or_default(),
        )
        .map_err(failure)?;
        Ok(user_data)
    }

    /// A machine's user-data as a NoCloud seed image.
    pub fn seed_image(blank: &Blank, user_data: &[u8]) -> Result<Vec<u8>, Failure> {
        let instance_id = format!("{}-{}", blank.name, &wire::sha256_hex(user_data)[..12]);
        package::seed_image(
            user_data,
            &blank.name,
            &instance_id,
            network(&blank.network).as_ref(),
        )
        .map_err(failure)
    }

    fn machine(&self, blank: &Blank) -> Machine {
        let (settings, marks) = (self.settings, self.settings.host_settings(blank));
        let file = |ExtraFile {
                        path,
                        content,
                        base64,
                        mode,
                    }: &ExtraFile| File {
            path: path.to_string(),
            mode: mode.as_deref().unwrap_or("0600").to_owned(),
            content: content.clone(),
            base64: *base64,
        };
        Machine {
            name: blank.name.to_string(),
            labels: marks
                .labels
                .iter()
                .map(|(key, value)| (key.to_string(), value.to_string()))
                .collect(),
            taints: texts(&marks.taints),
            ssh_keys: texts(&settings.ssh_keys),
            files: settings
                .files
                .iter()
                .chain(&self.inputs.files)
                .map(file)
                .collect(),
            commands: texts(&settings.commands),
            network: network(&blank.network),
            cloud_provider: settings.cloud_provider.map(|cloud| cloud.to_string()),
            upgrade: settings.upgrade,
        }
    }
}

fn network(
    Network {
        addresses,
        gateway,
        dns,
        interface,
        ..
    }: &Network,
) -> Option<muster_render::Network> {
    (!addresses.is_empty()).then(|| muster_render::Network {
        interface: interface.as_ref().map(ToString::to_string),
        addresses: texts(addresses),
        gateway: gateway.as_ref().map(ToString::to_string),
        dns: texts(dns),
    })
}

fn texts(values: &[impl ToString]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

fn doubt_ca(ca: &str) -> Option<Check> {
    Certificate::all_in(ca.as_bytes()).is_empty().then(|| {
        Check::warning(
            Code::RENDER_INPUT,
            "the CA is not a certificate in PEM",
            "give the cluster's own",
        )
    })
}

fn failure(error: muster_render::Error) -> Failure {
    let (code, fix) = match error {
        muster_render::Error::TooLarge { .. } => (
            Code::RENDER_TOO_LARGE,
            "use --gzip, or fetch large files with a --command",
        ),
        muster_render::Error::Template(_) => (
            Code::RENDER_TEMPLATE,
            "mend the template; the manual lists its values and filters",
        ),
        _ => (Code::RENDER_INPUT, "render it without --seed"),
    };
    Failure::new(code, error.to_string(), fix)
}
