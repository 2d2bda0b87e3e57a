//! Fixes for user-data that can't be made.

use super::user::User;
use crate::support::{Cluster, assert_has};

#[test]
fn a_render_is_led_to_each_flag_that_it_needs() {
    needs_lab!();
    let cluster = Cluster::main();
    let user = User::on(&cluster);

    cluster.kubectl("create secret generic fix-render; kubectl create namespace fix-render");
    let render = "render --name fix-render --secret";
    user.fails(render, "render.secret").names("--namespace");
    user.passes(&format!("{render} --namespace fix-render"));
    let stored = "-n fix-render get secret fix-render -o jsonpath={.data.value} | base64 -d";
    assert_has(&cluster.kubectl(stored), "#cloud-config");

    let render = "render --name pointed --profile openshift --pool absent --out .";
    user.fails(render, "render.input").names("--config-server ");
    let render = format!("{render} --config-server https://lab.invalid:22623");
    user.fails(&render, "render.input")
        .names("--config-server-ca");
    let ca = cluster.kubeconfig.replace("admin.conf", "pki/ca.crt");
    user.passes(&format!("{render} --config-server-ca {ca}"));
    assert_has(&user.read("pointed.ign"), "lab.invalid:22623/config/absent");

    let render = "render --name legacy --profile openshift-legacy --version 4.1.7 --out .";
    user.fails(render, "render.input").names("--pull-secret");
    user.write("pull.json", r#"{"auths": {"lab.invalid": {}}}"#);
    user.passes(&format!("{render} --pull-secret pull.json"));
    assert_has(&user.read("legacy.yaml"), "lab.invalid");

    user.write("large", &"setting\n".repeat(2000));
    let render = "render --name large --cloud-provider aws --file /etc/large=large --out .";
    user.fails(render, "render.too_large").names("--gzip");
    user.passes(&format!("{render} --gzip"));
    user.pastes("gunzip <large.yaml.gz")
        .stdout_has("/etc/large");
}
