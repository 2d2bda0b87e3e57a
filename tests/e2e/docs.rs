//! The manual agrees with the program.

use std::process::Command;

use muster_messages::check::Waiver;
use muster_messages::failure::Code;

use crate::support::{Muster, output_of, repository};

fn page(name: &str) -> String {
    std::fs::read_to_string(repository().join(name)).unwrap()
}

fn whole_manual() -> String {
    let pages = repository()
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    pages
        .filter(|path| path.extension().is_some_and(|it| it == "md"))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

#[test]
fn every_code_is_listed_with_its_meaning() {
    let rows: String = Code::ALL
        .iter()
        .map(|(code, meaning)| format!("| `{code}` | {meaning} |\n"))
        .collect();
    assert!(
        page("docs/failures.md").contains(&format!("|---|---|\n{rows}")),
        "docs/failures.md should list:\n{rows}"
    );
}

#[test]
fn the_preflight_page_marks_the_checks_that_cannot_be_waived() {
    let manual = page("docs/preflight.md");
    let rows: Vec<&str> = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(" |").next())
        .collect();
    assert!(rows.len() > 20);
    for row in rows {
        for code in row.split('`').step_by(2).filter(|code| code.contains('.')) {
            assert_eq!(code.parse::<Waiver>().is_err(), row.contains('✗'), "{code}");
        }
    }
}

#[test]
fn the_manuals_jobs_pass_both_validate_and_the_schema() {
    let muster = Muster::new();
    let schema = muster.write("schema.json", &muster.run("schema").exits(0).stdout);
    let fits_schema = |file: &str| {
        let check = "import json, jsonschema, sys, yaml
print(jsonschema.Draft202012Validator(json.load(open(sys.argv[1]))).is_valid(yaml.safe_load(open(sys.argv[2]))))";
        output_of(Command::new("python").args(["-c", check, &schema, file])) == "True"
    };
    let manual = whole_manual();
    let blocks = manual
        .split("```yaml\n")
        .skip(1)
        .filter_map(|rest| rest.split("```").next());
    let jobs: Vec<&str> = blocks
        .filter(|block| block.starts_with("apiVersion"))
        .collect();
    assert!(jobs.len() >= 2);
    for job in jobs {
        let file = muster.write("job.yaml", job);
        muster.run("validate -f job.yaml").exits(0);
        assert!(fits_schema(&file), "{job}");
        assert!(
            !fits_schema(&muster.write("job.yaml", &format!("{job}unknown: 1\n"))),
            "{job}"
        );
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = repository()
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([repository().join("README.md")]);
    for path in pages {
        let text = std::fs::read_to_string(&path).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = std::fs::read_to_string(if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            })
            .expect(link);
            let slug = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| c != '-' && !c.is_alphanumeric(), "")
            };
            assert!(
                anchor.is_empty()
                    || target
                        .lines()
                        .any(|line| line.starts_with('#') && slug(line) == anchor),
                "{path:?}: {link}"
            );
        }
    }
}

#[test]
fn the_inventory_in_the_manual_is_read() {
    let muster = Muster::new();
    muster.write(
        "shops.csv",
        page("docs/inventories.md")
            .split("```csv\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
    );
    assert_eq!(
        muster.run("inventory -i shops.csv -o json").exits(0).json()[0]["site"],
        "shop-017"
    );
}
