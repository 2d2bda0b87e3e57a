//! A client certificate of X.509 version 1 works, as it does in kubectl.

use crate::support::{Cluster, Muster, assert_has, output_of};

#[test]
fn a_version_1_client_certificate_logs_in_and_a_wrong_key_is_named() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::new().with("KUBECONFIG", "config");
    let admin = &cluster.kubeconfig;
    let pki = admin.replace("admin.conf", "pki");
    let shell = |script: &str| output_of(&mut muster.shell(&format!("set -e; {script}")));

    let certificate = shell(&format!(
        "cp {admin} config
         openssl req -newkey rsa:2048 -nodes -keyout ann.key -subj /CN=ann/O=system:masters |
           openssl x509 -req -CA {pki}/ca.crt -CAkey {pki}/ca.key -set_serial 7 -out ann.crt
         kubectl config set-credentials ann --client-certificate ann.crt --client-key ann.key
         kubectl config set-context --current --user ann
         openssl x509 -in ann.crt -noout -text"
    ));
    if !certificate.contains("Version: 1") {
        return crate::support::skip("this OpenSSL makes no certificates of version 1");
    }
    let uid = shell("kubectl get namespace kube-system -o jsonpath={.metadata.uid}");
    let uid_seen = || muster.run("clusters -o json").exits(0).json()[0]["uid"].take();

    assert_eq!(uid_seen(), uid);
    shell("kubectl config view --raw --flatten >embedded");
    let embedded = muster.run("clusters -o json --kubeconfig embedded");
    assert_eq!(embedded.exits(0).json()[0]["uid"], uid);

    shell("openssl genrsa -out ann.key 2048");
    let refused = muster.run("clusters").exits(2).stderr;
    assert_has(&refused, "does not match its client certificate");
}
