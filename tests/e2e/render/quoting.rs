//! Any text is refused, or comes back unchanged through PyYAML and a shell.

use std::str::FromStr;

use muster_messages::value::{LabelKey, LabelValue, NodeName, ShellCommand, SshKey};
use proptest::prelude::Strategy;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Map, Value, json};

use super::{parsed, text_in};
use crate::support::{Cluster, Muster, output_of};

/// A regular expression for short texts that YAML or a shell might take for something else.
const WORD: &str =
    "no|on|y|null|true|0644|0x1f|1e3|1_000|1\\.10|2001-01-01|[a-c019._-]{1,4}|[a:~'\"$;\n]{1,3}";
/// A regular expression for longer texts, with quotes, control characters and template syntax.
const TEXT: &str = concat!(
    r#"(\PC|[ \t\n\r'"\\$`#:|>%{}&*!-]|"#,
    r"[\x00-\x1f\x7f-\xa0\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}]|",
    r"\n---\n|\$\(id\)|\{\{|a| ){0,12}\n{0,2}"
);

/// Generates `count` seeded samples of `pattern`, and returns those that a job accepts as a `T`.
fn accepted<T: FromStr>(pattern: &str, count: usize) -> Vec<String> {
    let mut runner = TestRunner::deterministic();
    let mut texts: Vec<String> = (0..count)
        .map(|_| pattern.new_tree(&mut runner).unwrap().current())
        .collect();
    texts.retain(|text| text.parse::<T>().is_ok());
    texts.sort();
    texts.dedup();
    assert!(texts.len() >= 10, "{texts:?}");
    texts
}

#[test]
fn names_labels_keys_commands_and_files_arrive_as_they_were_given() {
    needs_lab!();
    let muster = Muster::on(&Cluster::main());
    let names = accepted::<NodeName>(WORD, 40);
    let contents = accepted::<String>(TEXT, 500);
    let keys = accepted::<SshKey>(&format!("x({TEXT}) AAAA ({TEXT})x"), 3000);
    let commands = accepted::<ShellCommand>(&format!("x{TEXT}x"), 100);
    let values = accepted::<LabelValue>(WORD, 60)
        .into_iter()
        .rev()
        .map(Value::from);
    let labels: Map<_, _> = accepted::<LabelKey>(WORD, 60)
        .into_iter()
        .zip(values)
        .collect();
    let files = contents
        .iter()
        .enumerate()
        .map(|(index, text)| json!({"path": format!("/f{index}"), "content": text}));
    let mut job = json!({
        "apiVersion": "muster/v1", "kind": "Render", "profile": "kubeadm",
        "labels": labels, "sshKeys": keys, "commands": commands, "files": files.collect::<Vec<_>>(),
        "machines": names.iter().map(|name| json!({"name": name})).collect::<Vec<_>>(),
    });
    muster.write("job.json", &job.to_string());
    muster.run("render -f job.json --out out").exits(0);

    for name in &names {
        let user_data = parsed(&muster.path(&format!("out/{name}.yaml")));
        assert_eq!(user_data["hostname"], json!(name));
        assert_eq!(user_data["ssh_authorized_keys"], json!(keys));
        for (index, content) in contents.iter().enumerate() {
            assert_eq!(&text_in(&user_data, &format!("/f{index}")), content);
        }
        for (index, command) in commands.iter().enumerate() {
            assert_eq!(user_data["runcmd"][index], json!(["sh", "-c", command]));
        }
        let join = text_in(&user_data, "join.sh");
        muster.write("inputs.sh", join.split_once("\nset -e\n").unwrap().0);
        let configuration = output_of(
            &mut muster
                .shell(r#"sh -c '. ./inputs.sh; printf %s "$configuration"' | tee join.yaml"#),
        );
        let node = &parsed(&muster.path("join.yaml"))["nodeRegistration"];
        assert_eq!(&node["name"], name, "{configuration}");
        let pairs = node["kubeletExtraArgs"][0]["value"]
            .as_str()
            .unwrap()
            .split(',')
            .map(|pair| pair.split_once('=').unwrap());
        assert_eq!(
            pairs
                .map(|(key, value)| (key.to_owned(), value.into()))
                .collect::<Map<_, _>>(),
            labels
        );
    }

    job["machines"] = json!([{"name": "own"}]);
    job["template"] =
        "{% set script %}printf '%s\\0'{% for text in [...ssh_keys, ...commands] %} {{ text | \
         shell }}{% endfor %}\
                       {% endset %}script: {{ script | yaml }}"
            .into();
    muster.write("job.json", &job.to_string());
    muster.run("render -f job.json --out out").exits(0);
    muster.write(
        "own.sh",
        parsed(&muster.path("out/own.yaml"))["script"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(
        output_of(&mut muster.shell("sh own.sh")),
        [keys, commands].concat().join("\0") + "\0"
    );
}
