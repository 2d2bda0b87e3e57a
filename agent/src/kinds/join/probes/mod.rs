//! The checks that have to try something on the host, and so take a round trip of their own.
//!
//! None of them changes the host, and most hosts need none.

use muster_cluster::uses_proxy;
use muster_messages::check::{Check, Outcome};
use muster_messages::cluster_op::ClusterOp;
use muster_messages::failure::Code;
use muster_messages::value::HostPort;

use super::Join;
use super::plan::Plan;
use crate::host::{Facts, Runtime, Script};
use crate::methods;
use crate::runtime::Abort;

impl Join<'_> {
    /// Checks the proxy that the kubelet's own environment would send its requests to, if any.
    pub(super) async fn check_proxy(
        &mut self,
        facts: &Facts,
        server: &HostPort,
    ) -> Result<Option<Check>, Abort> {
        let kubelet = facts.service("kubelet");
        let variable = |name: &str| kubelet.proxy_variable(name).map(str::to_owned);
        if !uses_proxy(&format!("https://{server}"), variable) {
            return Ok(None);
        }

        let script = Script::new("test the proxy", include_str!("proxy.sh"));
        let script = kubelet
            .lend_proxies(script)
            .with("server", &server.to_string());
        let reply = self.host.run(&script).await?;

        let route = format!(
            "kubelet.service uses a proxy, and its NO_PROXY does not include {}",
            server.host
        );
        let fix = format!(
            "add {} to that NO_PROXY; `systemctl cat kubelet` shows where it is set",
            server.host
        );
        Ok(Some(if let Some(error) = reply.get("error") {
            let message = format!("{route}, which that proxy can't reach: {error}");
            Check::failed(Code::HOST_PROXY, message, fix)
        } else if reply.has("reached") {
            Check::passed(
                Code::HOST_PROXY,
                format!("the kubelet's proxy reaches {server}"),
            )
        } else {
            Check::warning(Code::HOST_PROXY, route, fix)
        }))
    }

    /// Warns if the runtime lacks the image that every pod needs, and has nowhere to get it from.
    ///
    /// `kubeadm join` does not try that image, and the Node is Ready without it.
    pub(super) async fn check_sandbox_image(
        &mut self,
        facts: &Facts,
        runtime: &Runtime,
    ) -> Result<Option<Check>, Abort> {
        let Some(image) = &runtime.missing_sandbox_image else {
            return Ok(None);
        };
        let archives = self.image_archives(facts).await.unwrap_or_default();
        if archives.iter().any(|archive| archive.has_image(image)) {
            return Ok(None);
        }

        let service = facts.service(runtime.kind.unit());
        if methods::images::may_be_pulled(&mut self.host, service, image).await? {
            return Ok(None);
        }

        Ok(Some(Check::warning(
            Code::HOST_SANDBOX_IMAGE,
            format!(
                "no pod can start without the image {image}, which the host does not have and \
                 can't pull"
            ),
            "provide it with --images-from, or add --install with --registry-mirror or --proxy",
        )))
    }

    /// Runs the join command's own checks, and returns those that fail.
    pub(super) async fn rehearse(&mut self, plan: &Plan) -> Result<Vec<Check>, Abort> {
        let Some(script) = methods::of(plan.method).rehearsal(&self.new_node(plan)) else {
            return Ok(Vec::new());
        };
        let reply = self.host.run(&script).await?;

        let method = plan.method;
        let errors = reply.all("error").filter_map(|line| line.split_once(": "));
        let checks = errors.map(|(name, problem)| {
            Check::failed(
                Code::JOIN_FAILED,
                format!("{method}'s check {name} fails: {problem}"),
                format!("fix that error, or add --ignore-preflight-errors {name}"),
            )
        });
        let mut checks: Vec<_> = checks.collect();

        if let Some(error) = reply.get("service_error") {
            let service = method.service();
            checks.push(Check::failed(
                Code::JOIN_FAILED,
                format!("{service} rejects its flags: {error}"),
                format!("correct --kubelet-arg, or the file shown by `systemctl cat {service}`"),
            ));
        }
        Ok(checks)
    }

    /// Warns if the API server can't reach the kubelet that has just joined.
    ///
    /// The join goes on, because such a node still runs pods, and behind NAT this is expected.
    pub(super) async fn warn_if_unreachable(&mut self, plan: &Plan) -> Result<(), Abort> {
        if !methods::of(plan.method).runs_kubelet() {
            return Ok(());
        }
        // A cluster agent of the first release refuses the request.
        let Ok(Some::<String>(error)) = self.claim.request(ClusterOp::KubeletDialError).await
        else {
            return Ok(());
        };

        let name = &plan.name;
        let mut checks = std::mem::take(&mut self.checks);
        checks.retain(|check| check.outcome != Outcome::Passed);
        checks.push(Check::warning(
            Code::HOST_NODE_IP,
            format!(
                "the API server can't reach the kubelet's port 10250, which `kubectl logs` and \
                 `exec` need: {error}"
            ),
            format!(
                "behind NAT this is expected, and pods still run; otherwise open that port to the \
                 control plane, or run `muster leave {name}` and join again with --node-ip"
            ),
        ));
        let node = Some(name.clone());
        self.claim.report_checks(node, checks).await
    }
}
