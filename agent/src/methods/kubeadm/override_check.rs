//! Checks that hosts can use the address that a job gives for the API server.

use futures::future::join_all;
use muster_cluster::Cluster;
use muster_cluster::bootstrap::ClusterInfo;
use muster_cluster::certificate::Certificate;
use muster_messages::check::Check;
use muster_messages::failure::Code;
use muster_messages::value::HostPort;

const CODE: Code = Code::CLUSTER_BOOTSTRAP;

/// Returns the checks of an address other than the one in `cluster-info`.
pub(super) async fn checks(api: &Cluster, info: &ClusterInfo, given: &HostPort) -> Vec<Check> {
    // Often only the hosts reach the given address. The others lead to the same certificate.
    let given_url = format!("https://{given}");
    let urls = [given_url.as_str(), &info.server, api.server()];
    let answers = join_all(urls.map(|url| info.serving_certificate(url))).await;
    let certificate = answers.into_iter().find_map(Result::ok);

    let advertised = &info.server;
    vec![
        coverage(certificate.as_ref(), given),
        Check::warning(
            CODE,
            format!("the kubelet will use {given}, but kube-proxy and pods still use {advertised}"),
            "if the hosts can't reach that address, set one that they can reach with `kubectl -n \
             kube-system edit configmap kube-proxy`",
        ),
    ]
}

fn coverage(certificate: Option<&Certificate>, given: &HostPort) -> Check {
    let host = &given.host;
    let Some(certificate) = certificate else {
        return Check::warning(
            CODE,
            format!(
                "the cluster agent could not reach the API server to check whether its \
                 certificate includes {host}"
            ),
            format!("make sure that apiServer.certSANs in the ConfigMap kubeadm-config has {host}"),
        );
    };

    if certificate.covers(host) {
        let message = format!("the API server's certificate is valid for {host}");
        return Check::passed(CODE, message);
    }
    let names = certificate.names.join(", ");
    Check::failed(
        CODE,
        format!("the API server's certificate is for [{names}], but hosts would connect to {host}"),
        format!(
            "pass one of those addresses with --api-server; or add {host} to apiServer.certSANs \
             in the cluster's configuration, and then on each control-plane node move \
             apiserver.crt and apiserver.key out of /etc/kubernetes/pki and run `kubeadm init \
             phase certs apiserver --config FILE`"
        ),
    )
}
