//! `cargo install`, as a user without the checkout runs it.

use crate::support::{Cluster, Host, Muster, binary, repository, sh};

#[test]
fn an_installed_muster_joins_a_host() {
    needs_lab!();
    let scratch = tempfile::tempdir().unwrap();
    let (folder, checkout) = (scratch.path().display(), repository());
    // Its own build folder, so that it does not replace the binary under the other tests. Only dependencies stay there.
    let target = binary().ancestors().nth(2).unwrap().join("install");
    sh(&format!(
        r#"tidy() {{
             find {target} -depth -iname '*muster*' -path '{target}/debug/*' -exec rm -rf {{}} + || true
             rm -rf "${{CARGO_HOME:-$HOME/.cargo}}"/git/{{db,checkouts}}/muster-install-test-* {folder}/muster-install-test
           }}
           trap tidy EXIT
           mkdir {folder}/muster-install-test && cd {checkout}
           git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -T - -c | tar -x -C {folder}/muster-install-test
           cd {folder}/muster-install-test && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test
           cd / && CARGO_INCREMENTAL=0 nice cargo install -q --locked --debug --git file://{folder}/muster-install-test --root {folder} --target-dir {target} muster"#,
        target = target.display(),
        checkout = checkout.display(),
    ));

    let (cluster, host) = (Cluster::main(), Host::new("installed"));
    Muster { program: scratch.path().join("bin/muster"), ..Muster::on(&cluster) }.join(&host.arg()).exits(0);
    cluster.assert_joined(&host);
}
