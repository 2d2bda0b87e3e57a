//! Kubernetes' version skew policy.

use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::job::Method;

use super::Candidate;
use crate::version::minor;

impl Candidate<'_> {
    pub(super) fn kubernetes_skew(&self) -> Option<Check> {
        self.only_for(Method::Kubeadm)?;
        skew(
            &self.survey.kubernetes,
            &self.facts.system.kubelet_version,
            &self.facts.system.kubeadm_version,
        )
    }
}

fn skew(server: &str, kubelet: &str, kubeadm: &str) -> Option<Check> {
    let (ours, kubelets, kubeadms) = (minor(server)?, minor(kubelet)?, minor(kubeadm)?);
    let fix = format!("install kubeadm and the kubelet v1.{ours} on the host");
    let most_behind = if kubelets < 25 { 2 } else { 3 };
    let problem = match () {
        () if kubelets > ours => {
            format!("the kubelet {kubelet} is newer than the API server {server}")
        }
        () if kubelets + most_behind < ours => {
            format!(
                "the kubelet {kubelet} is more than {most_behind} releases behind the API server {server}"
            )
        }
        () if kubeadms > ours + 1 => {
            format!("kubeadm {kubeadm} does not work with an API server as old as {server}")
        }
        () if kubeadms < ours => {
            let message = format!(
                "kubeadm {kubeadm} is older than the API server {server}, and may not read the cluster's configuration"
            );
            return Some(Check::warning(Code::VERSION_SKEW, message, fix));
        }
        () => {
            return Some(Check::passed(
                Code::VERSION_SKEW,
                format!("the kubelet {kubelet} suits the API server {server}"),
            ));
        }
    };
    Some(Check::failed(Code::VERSION_SKEW, problem, fix))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kubelet_may_be_three_releases_behind_and_none_ahead() {
        let judge = |server, kubelet, kubeadm| {
            let [server, kubelet, kubeadm] =
                [server, kubelet, kubeadm].map(|minor: u32| format!("v1.{minor}.2"));
            super::skew(&server, &kubelet, &kubeadm)
                .unwrap()
                .outcome
                .to_string()
        };
        assert_eq!(
            [judge(34, 34, 34), judge(34, 31, 35), judge(26, 24, 26)],
            ["passed"; 3]
        );
        assert_eq!(
            [
                judge(34, 35, 34),
                judge(34, 30, 34),
                judge(27, 24, 27),
                judge(34, 34, 36)
            ],
            ["failed"; 4]
        );
        assert_eq!(judge(34, 33, 33), "warning");
    }
}
