use super::*;
use crate::api::JobSettings;
use crate::job::Job;

fn parse(fields: &str) -> Result<Job, Vec<Problem>> {
    Job::parse(format!("apiVersion: muster/v1\nkind: Exec\n{fields}").as_bytes())
}

fn exec(fields: &str) -> Exec {
    match parse(fields).unwrap() {
        Job::Exec(exec) => exec,
        other => panic!("{other:?}"),
    }
}

#[test]
fn words_stay_as_they_are_written() {
    let job = exec("nodes: [{name: a}]\ncommand: [echo, '', ' a ', 007, 1.20, yes, \"a\\nb\", -n]");
    assert_eq!(
        job.command,
        ["echo", "", " a ", "007", "1.20", "yes", "a\nb", "-n"]
    );
}

#[test]
fn a_script_from_any_system_has_unix_line_endings() {
    for text in ["a\nb\n", "\u{feff}a\r\nb\r\n", "a\rb\r", "a\r\nb\n"] {
        assert_eq!(normalize_script(text), "a\nb\n");
    }
    assert_eq!(normalize_script("printf '\r'\n"), "printf '\r'\n");
}

#[test]
fn each_mistake_is_named_and_the_command_is_not_quoted() {
    let node = "nodes: [{name: a}]";
    let too_long = format!("{node}\nscript: {}", "SECRET".repeat(30_000));
    for (fields, expected) in [
        (node, "give a program"),
        (&format!("{node}\ncommand: SECRET"), "expected a list"),
        (&format!("{node}\ncommand: [SECRET, ~]"), "in quotes"),
        (&format!("{node}\ncommand: [\"SECRET\\0\"]"), "NUL"),
        (&format!("{node}\nscript: \"S\\0E\\0\""), "UTF-16"),
        (&format!("{node}\nscript: ' '"), "empty"),
        (&too_long, "128 KiB"),
        (&format!("{node}\ncommand: [a]\nmaxOutput: 1GiB"), "16MiB"),
        (
            &format!("{node}\ncommand: [SECRET]\nsealedCommand: a"),
            "also has a command",
        ),
        ("command: [SECRET]", "at least one node or host"),
        (
            &format!("{node}\ncommand: [a]\nhosts: [{{name: a, address: b}}]"),
            "also among the nodes",
        ),
    ] {
        let problems = format!("{:?}", parse(fields).unwrap_err());
        assert!(problems.contains(expected), "{expected}: {problems}");
        assert!(!problems.contains("SECRET"), "{problems}");
    }
}

#[test]
fn nodes_and_hosts_keep_their_own_sites_and_placements_in_a_retry() {
    let fields = "command: [a]\nnodes: [{name: n1}, {name: n2}]\n\
                  hosts: [{address: h1, site: s}, {address: h2, site: t}]";
    let job = parse(fields).unwrap();
    let recorded = BTreeMap::from([("n2".parse().unwrap(), "r".parse().unwrap())]);

    let targets = job.targets_with(&recorded);
    let sites: Vec<&str> = targets.iter().map(|target| &*target.site).collect();
    assert_eq!(sites, ["default", "r", "s", "t"]);

    for (index, target) in targets.into_iter().enumerate() {
        let retry = job.for_retry(|kept| kept == index);
        assert_eq!(retry.targets_with(&recorded), [target]);

        let is_node = index < 2;
        assert_eq!(retry.spec().policy().targets_nodes, is_node);
        assert_eq!(
            job.spec().placement(index).unwrap().cluster.is_some(),
            is_node
        );
    }
}

#[test]
fn the_digest_follows_the_command_in_each_of_its_forms() {
    let digest = |fields: &str| {
        let job = parse(&format!("nodes: [{{name: a}}]\n{fields}"));
        job.unwrap().digest()
    };

    assert_ne!(digest("command: [a b]"), digest("command: [a, b]"));
    assert_ne!(digest("script: a"), digest("script: b"));
    assert_ne!(digest("sealedCommand: x"), digest("sealedCommand: y"));

    let sealed = digest("sealedCommand: x\ncommandId: a");
    assert_eq!(sealed, digest("sealedCommand: y\ncommandId: a"));
    assert_ne!(sealed, digest("sealedCommand: x\ncommandId: b"));
}

#[test]
fn the_settings_of_a_job_have_no_trace_of_its_command() {
    for fields in [
        "command: [SECRET]\nscript: SECRET",
        "sealedCommand: SECRET\ncommandId: SECRET",
    ] {
        let job = parse(&format!("nodes: [{{name: a}}]\n{fields}")).unwrap();
        let settings = JobSettings::new(job, None);

        assert!(!settings.job.to_string().contains("SECRET"));
        assert_eq!(settings.omitted, ["command"]);
    }
}
