//! What `muster apply` reports while others write, and what it does with a kustomization.

use crate::support::{Cluster, Muster, Process, assert_has, output_of};

const OBJECTS: usize = 20;

#[test]
fn what_controllers_write_meanwhile_is_not_reported_as_configured() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    cluster.kubectl("create namespace restless");
    let manifests = |value: &str| {
        let documents = (0..OBJECTS).map(|number| {
            format!(
                "---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{number}}}, \
                 data: {{key: {value}}}}}\n\
                 ---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d{number}}}, \
                 spec: {{replicas: 0, selector: {{matchLabels: {{app: d{number}}}}}, template: \
                 {{metadata: {{labels: {{app: d{number}}}}}, \
                 spec: {{containers: [{{name: c, image: {value}}}]}}}}}}}}\n"
            )
        });
        muster.write("all.yaml", &documents.collect::<String>());
    };
    let count = |flags: &str, result: &str| {
        let run = muster.run(&format!("apply -n restless -f all.yaml -o json {flags}"));
        let objects = run.exits(0).json()["tasks"][0]["objects"].take();
        let objects = objects.as_array().unwrap().iter();
        objects.filter(|it| it["result"] == result).count()
    };

    manifests("one");
    assert_eq!(count("", "created"), 2 * OBJECTS);
    let _writer = Process::start(&mut muster.shell(
        "while kubectl -n restless annotate --overwrite --all configmaps,deployments n=$RANDOM; \
         do :; done",
    ));
    for flags in ["", "--dry-run", ""] {
        assert_eq!(count(flags, "unchanged"), 2 * OBJECTS, "{flags}");
    }

    manifests("two");
    for flags in ["--dry-run", ""] {
        assert_eq!(count(flags, "configured"), 2 * OBJECTS, "{flags}");
    }
    cluster.kubectl("delete namespace restless --wait=false");
}

#[test]
fn a_kustomization_is_refused_before_anything_is_sent_and_the_suggested_pipe_works() {
    needs_lab!();
    let cluster = Cluster::main();
    let muster = Muster::on(&cluster);
    muster.write(
        "my app/kustomization.yaml",
        "namePrefix: shop-\nresources: [prices.yaml]",
    );
    muster.write(
        "my app/prices.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: kustomized}}",
    );
    let stored = || cluster.kubectl("get configmaps -o name | grep kustomized || true");

    let refused = muster.run("apply -f 'my app'").exits(2).stderr;
    assert_eq!(stored(), "");

    let command = refused.split('`').nth(1).unwrap();
    assert_has(command, "kubectl kustomize");
    output_of(&mut muster.shell(command));
    assert_eq!(stored(), "configmap/shop-kustomized");
}
