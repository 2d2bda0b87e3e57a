//! Upgrades a worker with `kubeadm upgrade node`, and keeps its own kubelet settings.

mod checks;
mod flags;
mod settings;

use futures::future::BoxFuture;
use muster_messages::check::Check;
use muster_messages::cluster_op::ClusterOp;
use muster_messages::failure::Failure;
use muster_messages::job::JoinSettings;
use serde_json::json;

use self::flags::{KUBEADM_FLAGS_FILE, KubeletFlags};
use self::settings::{CONFIG_FILE, KubeletSettings};
use super::software::{INSTALLER, Installation, Replacement, Request};
use super::versions;
use crate::host::{Facts, RuntimeKind, Script};
use crate::methods::runtime::RuntimeChoice;
use crate::methods::upgrade::{Change, Forecast, Staged, UpgradeMethod, UpgradeNode};
use crate::runtime::{Abort, unsupported};
use crate::version;

/// The file in which kubeadm keeps a node's CRI socket.
const INSTANCE_FILE: &str = "/var/lib/kubelet/instance-config.yaml";
/// The first minor release whose kubeadm uses that file by default.
const FIRST_WITH_INSTANCE_FILE: u32 = 34;

/// The files that `kubeadm upgrade node` writes.
const KUBEADM_FILES: [&str; 3] = [CONFIG_FILE, INSTANCE_FILE, KUBEADM_FLAGS_FILE];

/// The files in the kubelet's root directory that another version may be unable to read.
const CHECKPOINTS: [&str; 7] = [
    "actuated_pods_state",
    "allocated_pods_state",
    "cpu_manager_state",
    "device-plugins/kubelet_internal_checkpoint",
    "dra_manager_state",
    "memory_manager_state",
    "pod_status_manager_state",
];

/// The upgrade of one kubeadm worker.
#[derive(Default)]
pub(in crate::methods) struct KubeadmUpgrade {
    /// What `assess` has found, for `stage`.
    assessed: Option<(Kubelet, Replacement)>,
}

/// How a node's kubelet is installed and configured.
struct Kubelet {
    installation: Installation,
    installed_version: String,
    flags: KubeletFlags,
    settings: KubeletSettings,
}

impl UpgradeMethod for KubeadmUpgrade {
    fn version<'a>(&self, kubelet_version: &'a str) -> &'a str {
        kubelet_version
    }

    fn assess<'a>(&'a mut self, node: UpgradeNode<'a>) -> BoxFuture<'a, Result<Forecast, Abort>> {
        Box::pin(async move {
            let skew = checks::skew(&node.survey.kubernetes, node.from, node.to);
            let mut forecast = Forecast {
                checks: Vec::from_iter(skew),
                ..Forecast::default()
            };
            if let Err(failure) = self.assess_host(node, &mut forecast).await {
                forecast.checks.push(failure.into());
            }
            Ok(forecast)
        })
    }

    fn stage<'a>(&'a mut self, node: UpgradeNode<'a>) -> BoxFuture<'a, Result<Staged, Abort>> {
        Box::pin(async move {
            let (kubelet, replacement) = self.assessed.as_ref().ok_or_else(unsupported)?;
            let programs = replacement.stage(node.claim, node.host).await?;

            let names = Vec::from_iter(kubelet.flags.after_upgrade(node.to).into_keys());
            let script = Script::new(
                "check the kubelet's flags",
                include_str!("unknown_flags.sh"),
            )
            .with("kubelet", &programs.kubelet)
            .with("names", &names.join(" "));
            let reply = node.host.run(&script).await?;
            let is_unknown = |name: &str| reply.all("unknown").any(|unknown| unknown == name);

            Ok(Staged {
                checks: kubelet.flags.checks(node.to, is_unknown),
                change: kubelet.change(node.facts, node.to),
            })
        })
    }

    fn discard(&self) -> Option<Script> {
        let body = r#"[ ! -e "$installer" ] || sh "$installer" discard"#;
        Some(Script::new("delete the downloads", body).with("installer", INSTALLER))
    }
}

impl KubeadmUpgrade {
    /// Adds the host's checks and steps to `forecast`, as far as it gets.
    async fn assess_host(
        &mut self,
        mut node: UpgradeNode<'_>,
        forecast: &mut Forecast,
    ) -> Result<(), Failure> {
        let is_refused = forecast.checks.iter().any(|it| it.failure().is_some());
        let kubelet = Kubelet::read(&mut node).await?;
        forecast.checks.extend(kubelet.checks(&node));
        // A version that the node can't run is not worth a download.
        if is_refused {
            return Ok(());
        }

        let request = Request {
            artifacts: &node.site.artifacts,
            claim: node.claim,
            system: &node.facts.system,
            version: node.to,
        };
        let replacement = Replacement::find(request, node.host, &kubelet.installation).await?;
        forecast.checks.extend(replacement.checks());
        forecast.download_steps.push(replacement.describe_stage());
        forecast.steps.extend(replacement.describe_switch());
        forecast.steps.push(format!(
            "install kubeadm {to}, run kubeadm upgrade node, and install and start the kubelet {to}",
            to = node.to
        ));

        self.assessed = Some((kubelet, replacement));
        Ok(())
    }
}

impl Kubelet {
    async fn read(node: &mut UpgradeNode<'_>) -> Result<Self, Failure> {
        let installation = Installation::read(node.host).await?;
        let script = Script::new("read the kubelet's settings", include_str!("inspect.sh"))
            .with("kubelet", &installation.kubelet)
            .with("config", CONFIG_FILE);

        let cluster = node.claim.request(ClusterOp::KubeletConfig);
        let (reply, cluster) = futures::join!(node.host.run(&script), cluster);
        let reply = reply?;
        let cluster: Option<String> = cluster.unwrap_or_default();

        let config = reply.list("config").join("\n");
        Ok(Self {
            installation,
            installed_version: reply.text("installed"),
            flags: KubeletFlags::read(&reply),
            settings: KubeletSettings::compare(&config, cluster.as_deref())?,
        })
    }

    fn checks(&self, node: &UpgradeNode<'_>) -> Vec<Check> {
        let system = &node.facts.system;
        let to = node.to;
        let accepts_cgroup_v1 = self.flags.value("fail-cgroupv1") == Some("false")
            || self.settings.get("failCgroupV1") == Some(&false.into());

        let mut checks = vec![checks::cgroups(system.has_cgroup_v2, accepts_cgroup_v1, to)];
        let runtime = RuntimeChoice::Cri.runtime(node.facts, &JoinSettings::default());
        if runtime.is_some_and(|runtime| runtime.kind == RuntimeKind::Containerd) {
            checks.extend(versions::containerd(system.version_of("containerd"), to));
        }
        checks.extend(checks::installed_version(
            &self.installed_version,
            node.from,
        ));
        checks.extend(self.flags.checks(to, |name| flags::is_removed(name, to)));
        checks.push(self.settings.check());
        checks
    }

    /// Returns what kubeadm `to` would write to [`INSTANCE_FILE`], if it uses that file.
    fn instance_config(&self, to: &str) -> Option<String> {
        if version::minor(to)? < FIRST_WITH_INSTANCE_FILE {
            return None;
        }
        let flag = self.flags.value("container-runtime-endpoint");
        let socket = flag.or_else(|| self.settings.get("containerRuntimeEndpoint")?.as_str())?;
        Some(json!({"containerRuntimeEndpoint": socket}).to_string())
    }

    fn change(&self, facts: &Facts, to: &str) -> Change {
        let root = self
            .flags
            .value("root-dir")
            .filter(|it| it.starts_with('/'));
        let root = root.unwrap_or("/var/lib/kubelet");
        let mut files = KUBEADM_FILES.map(str::to_owned).to_vec();
        files.extend(CHECKPOINTS.map(|name| format!("{root}/{name}")));

        // The check of cgroups has passed or is waived, and kubeadm's own would still fail.
        let ignored = if checks::refuses_cgroups(facts.system.has_cgroup_v2, to) {
            "SystemVerification"
        } else {
            ""
        };
        let apply = Script::new("upgrade the kubelet", include_str!("apply.sh"))
            .with("installer", INSTALLER)
            .with("kubeadm", &self.installation.kubeadm)
            .with("patch", &self.settings.patch())
            .with("instance_file", INSTANCE_FILE)
            .with("instance", &self.instance_config(to).unwrap_or_default())
            .with("ignored", ignored);
        let restore = Script::new("restore the kubelet", r#"sh "$installer" restore"#)
            .with("installer", INSTALLER);

        Change {
            files,
            stop_to_save: false,
            apply,
            restore: Some(restore),
        }
    }
}
