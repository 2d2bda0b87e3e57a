//! A machine that OpenShift's assisted service installs. The service is a stand-in.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Csr, detach, wait_for_event};
use crate::support::{
    Cluster, Fleet, Host, Muster, assert_has, assert_no_file_has, lab_file, public_file,
};

/// A JWT with the claims `{"auth_scheme":"watcherAuth"}`, as OpenShift 4.18 and later make.
const TOKEN: &str = "e30.eyJhdXRoX3NjaGVtZSI6IndhdGNoZXJBdXRoIn0.marker-of-the-watcher";

/// A JWT with no scheme among its claims, as OpenShift 4.17 makes.
const OLD_TOKEN: &str = "e30.e30.marker-of-the-agent";

/// A lab host that runs the stand-in, and the state from which it answers.
struct Service {
    host: Host,
    state: Value,
}

impl Service {
    fn start(name: &str, release: &str, cluster: Value, infra_env: Value) -> Self {
        let state = json!({
            "release": release,
            "token": if release == "4.17" { OLD_TOKEN } else { TOKEN },
            "cluster": cluster,
            "infra_env": infra_env,
            "events": [],
        });
        let mut service = Self {
            host: Host::new(name),
            state,
        };
        service.change(|_| ());
        service
            .host
            .write("/root/service.py", include_str!("assisted_service.py"));
        service.host.sh("systemd-run -q python3 /root/service.py");
        service
    }

    fn change(&mut self, change: impl FnOnce(&mut Value)) {
        change(&mut self.state);
        let path = lab_file(&format!("hosts/{}/root/root/assisted.json", self.host.name));
        std::fs::write(format!("{path}.new"), self.state.to_string()).unwrap();
        std::fs::rename(format!("{path}.new"), path).unwrap();
    }
}

fn store_token(cluster: &Cluster, key: &str) {
    let token = match key {
        "agentAuthToken" => OLD_TOKEN,
        _ => TOKEN,
    };
    // Two tests may do this at once, and a client-side apply would then fail for one of them.
    let apply = |object: &str| cluster.kubectl(&format!("apply --server-side -f - <<<'{object}'"));

    apply("{apiVersion: v1, kind: Namespace, metadata: {name: openshift-config}}");
    apply(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: agent-auth-token, \
         namespace: openshift-config}}, stringData: {{{key}: {token}}}}}"
    ));
}

fn validation(status: &str, message: &str) -> Value {
    json!({"network": [{"id": "ntp-synced", "status": status, "message": message}]})
        .to_string()
        .into()
}

#[test]
fn status_validations_progress_and_every_event_come_once_across_a_restart() {
    needs_lab!();
    let cluster = Cluster::shared("strict").strict();
    let fleet = Fleet::start();
    let host = json!({
        "status": "insufficient",
        "requested_hostname": "Day2-0",
        "validations_info": validation("failure", "no NTP"),
    });
    let objects =
        json!({"id": "c1", "status": "adding-hosts", "validations_info": "", "hosts": [host]});
    let mut service = Service::start("assisted", "4.18", objects, json!({"id": "e1"}));
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let (site_agent, _) = fleet.site_agent("prod", "");
    let user = fleet.user();
    let job = detach(&user, &format!("--cluster prod {}", service.host.address));
    let refused = wait_for_event(
        &user,
        &job,
        "returned HTTP 401 for a request without a token (the cluster has none)",
    );
    assert!(!refused.contains("assisted_available"), "{refused}");

    // The service knows this token, but no route is open to it.
    service.change(|state| state["token"] = OLD_TOKEN.into());
    store_token(&cluster, "agentAuthToken");
    site_agent.signal(Signal::TERM).exits(0);
    let (site_agent, _) = fleet.site_agent("prod", "");
    wait_for_event(&user, &job, "returned HTTP 403 for the cluster's token");

    service.change(|state| state["token"] = TOKEN.into());
    store_token(&cluster, "watcherAuthToken");
    site_agent.signal(Signal::TERM).exits(0);
    let (site_agent, _) = fleet.site_agent("prod", "");
    wait_for_event(
        &user,
        &job,
        "the host's validation ntp-synced fails: no NTP",
    );
    let event = |severity, message: &str| {
        json!({
            "severity": severity,
            "message": message,
            "event_time": "2026-01-01T00:00:00Z",
        })
    };
    service.change(|state| {
        state["events"] = json!([
            event("info", "first news"),
            event("error", "second news"),
            event("info", &format!("third news {TOKEN}"))
        ]);
        state["cluster"]["hosts"][0]["validations_info"] = validation("success", "in sync");
    });
    wait_for_event(&user, &job, "third news [redacted]");

    site_agent.signal(Signal::TERM).exits(0);
    let _site_agent = fleet.site_agent("prod", "");
    service.change(|state| {
        state["cluster"]["hosts"][0]["progress"] =
            json!({"current_stage": "Writing image to disk", "installation_percentage": 42})
    });
    wait_for_event(&user, &job, "at 42%: Writing image to disk");
    Csr::client("day2-0", "boot").create(&cluster, "by-inventory");
    wait_for_event(&user, &job, "by-inventory is pending");
    cluster.put_node("day2-0", &[("InternalIP", &service.host.address)], Ok(()));

    let progress = user.run(&format!("watch {job}")).exits(0).stderr;
    for once in [
        "assisted_available",
        "is adding-hosts",
        "no NTP",
        "now passes: in sync",
        "first news",
        "assisted_warning     second news",
        "third news",
    ] {
        assert_eq!(progress.matches(once).count(), 1, "{once} in:\n{progress}");
    }
    assert_no_file_has(&fleet.admin.path(""), TOKEN);
}

#[test]
fn a_failed_host_ends_the_wait_early() {
    needs_lab!();
    let objects = json!({
        "id": "c1",
        "status": "adding-hosts",
        "hosts": [{"status": "error", "status_info": "the disk is too slow"}],
    });
    let cluster = Cluster::main();
    let service = Service::start("doomed", "4.17", objects, json!({"id": "e1"}));
    store_token(&cluster, "agentAuthToken");
    let run = Muster::on(&cluster)
        .with("HTTP_PROXY", "http://10.77.0.250:1")
        .run(&format!("monitor -o json {}", service.host.address));
    assert_has(&run.fails_with("assisted.failed"), "the disk is too slow");
}

#[test]
fn the_old_node_of_a_machine_that_is_being_reinstalled_stops_counting() {
    needs_lab!();
    let objects = json!({"id": "c1", "status": "adding-hosts", "hosts": []});
    let cluster = Cluster::edge();
    let service = Service::start("reimaged", "4.17", objects, json!({"id": "e1"}));
    let muster = Muster::on(&cluster);
    let addresses = [("InternalIP", &*service.host.address)];

    store_token(&cluster, "agentAuthToken");
    service
        .host
        .sh("iptables -A INPUT -p tcp --dport 8090 -j REJECT");
    cluster.put_node("reimaged", &addresses, Err("gone quiet"));
    // The Node must be older than the job by more than the ten seconds that are allowed for clocks.
    std::thread::sleep(std::time::Duration::from_secs(12));
    let monitor = muster
        .start(&format!("monitor {}", service.host.address))
        .wait_for_log("before this job");

    service.host.sh("iptables -F INPUT");
    let monitor =
        monitor.wait_for_log("the Node reimaged was deleted, or belongs to another machine");
    cluster.kubectl("delete node reimaged");
    cluster.put_node("reimaged", &addresses, Ok(()));
    assert_eq!(
        monitor.wait().exits(0).stderr.matches("has joined").count(),
        2
    );
}

#[test]
fn the_real_services_published_objects_are_understood() {
    needs_lab!();
    let read = |name: &str| public_file(&format!("assisted/{name}.json"));
    let Some(objects) = read("cluster") else {
        return;
    };
    let Some(hosts) = read("hosts") else {
        return;
    };
    let Some(infra_env) = read("infra_env") else {
        return;
    };
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let cluster = Cluster::edge();
    let mut service = Service::start("published", "4.17", parse(&objects), parse(&infra_env));
    let address = service.host.address.clone();
    let name = "test-infra-cluster-09987558-master-1";

    service.change(|state| {
        state["cluster"]["hosts"] = parse(&hosts.replace("192.168.128.11/", &format!("{address}/")))
    });
    store_token(&cluster, "agentAuthToken");
    Csr::client(name, "boot").create(&cluster, "published");

    let muster = Muster::on(&cluster);
    muster.start(&format!("monitor {address}")).wait_for_logs(&[
        "the cluster is pending-for-input: User input required",
        "validation sufficient-masters-count fails",
        "the host is known",
        "CSR published is pending",
    ]);
}
