//! The templates, and what several pages show: badges, bars, times and paging.

mod badge;
mod bar;
mod format;
mod params;

use jiff::Timestamp;
use tera::{Kwargs, State, Tera, TeraResult};

pub(crate) use self::badge::{Badge, Tone};
pub(crate) use self::bar::{Bar, Counts};
pub(crate) use self::format::{command, command_in, count, duration, excerpt, number};
pub(crate) use self::params::Params;

macro_rules! templates {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../templates/", $name)))),+]
    };
}

/// Parses the templates. Their names end in `.html`, which makes Tera escape every value.
pub(crate) fn load_templates() -> TeraResult<Tera> {
    let mut tera = Tera::new();
    tera.register_filter("number", |value: u64, _: Kwargs, _: &State<'_>| {
        number(value as usize)
    });
    tera.register_filter("relative", |time: &str, _: Kwargs, _: &State<'_>| {
        time.parse().map_or(String::new(), |time| {
            format::relative(time, Timestamp::now())
        })
    });
    tera.register_filter("utc", |time: &str, _: Kwargs, _: &State<'_>| {
        time.parse().map_or(String::new(), format::utc)
    });

    tera.add_raw_templates(templates![
        "components.html",
        "layout.html",
        "outage.html",
        "problem.html",
        "fleet.html",
        "site.html",
        "nodes.html",
        "node.html",
        "jobs.html",
        "job.html",
        "confirm.html",
        "csrs.html",
        "audit.html"
    ])?;
    Ok(tera)
}

#[cfg(test)]
mod tests {
    #[test]
    fn all_templates_parse_and_none_turns_escaping_off_for_anything_but_a_rendered_page() {
        super::load_templates().unwrap();

        let directory =
            std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/templates")).unwrap();
        let texts = directory.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
        let all: String = texts.collect();
        assert_eq!(all.matches("safe").count(), 1);
        assert!(all.contains("{{ content | safe }}"));
    }
}
