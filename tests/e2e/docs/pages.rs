//! The manual's links and examples are valid, and its lists of codes match the program.

use std::path::PathBuf;
use std::process::Command;

use muster_messages::check::Waiver;
use muster_messages::failure::Code;

use super::{page, read};
use crate::support::{Muster, output_of, repository};

/// Returns the paths of the Markdown pages under `docs/`.
fn manual_pages() -> Vec<PathBuf> {
    let mut find = Command::new("find");
    find.arg(repository().join("docs")).args(["-name", "*.md"]);
    output_of(&mut find).lines().map(PathBuf::from).collect()
}

/// Returns the contents of a page's fenced code blocks in this language.
fn code_blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split(&format!("```{language}\n"))
        .skip(1)
        .filter_map(|rest| rest.split("```").next())
        .collect()
}

/// Returns the targets of a page's links, apart from URLs.
fn relative_links(page: &str) -> impl Iterator<Item = &str> {
    page.split("](")
        .skip(1)
        .filter_map(|rest| rest.split(')').next())
        .filter(|link| !link.contains("://"))
}

/// Returns the anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        heading
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| c != '-' && !c.is_alphanumeric(), "")
    };
    page.lines()
        .filter(|line| line.starts_with('#'))
        .map(anchor)
        .collect()
}

#[test]
fn every_code_is_listed_with_its_meaning() {
    let mut expected: Vec<_> = Code::ALL
        .iter()
        .map(|(code, meaning)| format!("| `{code}` | {meaning} |"))
        .collect();
    expected.sort_unstable();

    // Each section has a table of codes. The table in the introduction lists fields.
    let page = page("docs/reference/failures.md");
    let (_, sections) = page.split_once("\n## ").unwrap();
    let mut rows: Vec<_> = sections
        .lines()
        .filter(|line| line.starts_with("| `"))
        .collect();
    rows.sort_unstable();

    assert_eq!(rows, expected);
}

#[test]
fn the_preflight_page_marks_the_checks_that_cannot_be_waived() {
    let manual = page("docs/reference/preflight.md");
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
        let check = "import json, jsonschema, sys, yaml\n\
                     validator = jsonschema.Draft202012Validator(json.load(open(sys.argv[1])))\n\
                     print(validator.is_valid(yaml.safe_load(open(sys.argv[2]))))";
        output_of(Command::new("python").args(["-c", check, &schema, file])) == "True"
    };

    let manual: String = manual_pages().iter().map(|path| read(path)).collect();
    let mut jobs = code_blocks(&manual, "yaml");
    jobs.retain(|block| block.starts_with("apiVersion"));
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
    let mut pages = manual_pages();
    pages.push(repository().join("README.md"));
    pages.push(repository().join("CONTRIBUTING.md"));

    for path in pages {
        for link in relative_links(&read(&path)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                file => path.with_file_name(file),
            };
            assert!(target.is_file(), "{path:?}: {link}");
            if !anchor.is_empty() {
                assert!(
                    anchors(&read(&target)).contains(&anchor.to_owned()),
                    "{path:?}: {link}"
                );
            }
        }
    }
}

#[test]
fn the_inventory_in_the_manual_is_read() {
    let muster = Muster::new();
    let manual = page("docs/reference/inventories.md");
    muster.write("shops.csv", code_blocks(&manual, "csv")[0]);
    assert_eq!(
        muster.run("inventory -i shops.csv -o json").exits(0).json()[0]["site"],
        "shop-017"
    );
}
