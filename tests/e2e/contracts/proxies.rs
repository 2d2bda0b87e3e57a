//! Proxy variables lead where they lead kubectl. The proxy is a stand-in.

use std::collections::BTreeSet;

use crate::support::{Cluster, Host, Muster, Process, keadm_release, output_of};

struct Proxy {
    address: String,
    process: Process,
}

impl Proxy {
    /// Starts a proxy that relays everything to `target`, which is `HOST PORT`.
    fn start(muster: &Muster, target: &str) -> Self {
        muster.write("proxy.py", include_str!("proxy.py"));
        let mut command = muster.shell(&format!("exec python3 proxy.py {target}"));
        let process = Process::start(&mut command).wait_for_log("\n");

        let log = process.stderr();
        let address = log.trim().strip_prefix("listening on ").unwrap().to_owned();
        Self { address, process }
    }

    /// Runs a script, and returns whether it succeeded and what it asked of the proxy.
    fn observe(&self, muster: &Muster, script: &str) -> (bool, BTreeSet<String>) {
        let seen = self.process.stdout().len();
        let has_succeeded = muster.succeeds(&script.replace("PROXY_ADDRESS", &self.address));

        let log = self.process.stdout();
        let requests = log[seen..].lines().map(str::to_owned).collect();
        (has_succeeded, requests)
    }
}

#[test]
fn proxy_variables_choose_the_same_route_as_in_kubectl() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    let proxy = Proxy::start(&muster, &format!("{} 6443", cluster.address()));
    // The lab resolves no names, so only the proxy can reach this one.
    output_of(&mut muster.shell(
        "cp $KUBECONFIG by-ip
         sed 's|server: .*|server: https://api.corp.test:6443\\n    tls-server-name: kubernetes|' \
           by-ip >by-name",
    ));

    let http = "HTTPS_PROXY=http://PROXY_ADDRESS";
    for (kubeconfig, proxy_variable, no_proxy, is_proxied) in [
        ("by-name", "HTTPS_PROXY=PROXY_ADDRESS", "", true),
        ("by-name", "https_proxy=socks5://PROXY_ADDRESS", "", true),
        (
            "by-name",
            "HTTPS_PROXY=socks5://a:b@c@PROXY_ADDRESS",
            "",
            true,
        ),
        ("by-name", "HTTP_PROXY=http://PROXY_ADDRESS", "", false),
        ("by-name", http, "a.test,, CORP.test,", false),
        ("by-name", http, "*.corp.test:6443", false),
        (
            "by-name",
            http,
            "orp.test,.api.corp.test,corp.test:443",
            true,
        ),
        ("by-name", http, "<local>,*", false),
        ("by-ip", http, "10.77.0.0/16,", false),
        ("by-ip", http, "10.77.0.1:6443", false),
        ("by-ip", http, "10.77.0.1:443,.0.1,10.*", true),
    ] {
        let variables = format!("KUBECONFIG={kubeconfig} {proxy_variable} NO_PROXY='{no_proxy}'");
        let by_kubectl = proxy.observe(&muster, &format!("{variables} kubectl get --raw /version"));
        let by_muster = proxy.observe(&muster, &format!("{variables} muster clusters"));

        assert_eq!(!by_kubectl.1.is_empty(), is_proxied, "{variables}");
        assert_eq!(by_muster, by_kubectl, "{variables}");
    }
}

#[test]
fn keadm_is_downloaded_through_a_socks_proxy_that_resolves_the_name() {
    needs_lab!();
    let cluster = Cluster::edge();
    let release = keadm_release(None);
    let host = Host::edge("socks");
    let muster = Muster::on(&cluster);

    let directory = release.path().display();
    let serve = format!("exec python3 -um http.server 0 -b 127.0.0.1 -d {directory} >&2");
    let server = Process::start(&mut muster.shell(&serve)).wait_for_log("/)");
    let log = server.stderr();
    let port = log.split_whitespace().nth(5).unwrap();
    let proxy = Proxy::start(&muster, &format!("127.0.0.1 {port}"));

    let (has_succeeded, requests) = proxy.observe(
        &muster,
        &format!(
            "HTTP_PROXY=socks5://PROXY_ADDRESS muster join {} {} --method keadm \
             --keadm-from http://mirror.corp.test 2>log",
            Muster::ssh_flags(),
            host.arg()
        ),
    );
    assert!(has_succeeded, "{}", muster.read("log"));
    assert_eq!(requests, ["socks mirror.corp.test".to_owned()].into());
    cluster.assert_joined(&host);
}
