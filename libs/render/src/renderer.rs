//! Fills a profile's template, or the user's own.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use tera::{Context, Kwargs, State, Tera, TeraResult};

use crate::{Error, File, Machine, Profile, first_boot, quote};

const OWN: &str = "template";
/// No cloud takes more than half of this.
const LARGEST: usize = 1 << 20;
const BUILT_IN: [(&str, &str); 4] = [
    ("head", include_str!("../templates/head.tera")),
    ("legacy", include_str!("../templates/legacy.tera")),
    ("node", include_str!("../templates/node.tera")),
    ("pointer", include_str!("../templates/pointer.tera")),
];

/// Templates, parsed once for any number of machines. They can read nothing but their values.
pub struct Renderer(Tera);

#[derive(Serialize)]
struct Values<'a> {
    #[serde(flatten)]
    machine: &'a Machine,
    #[serde(flatten)]
    profile: &'a Profile,
    /// The profile's own files, and the command that sets them to work.
    setup_files: Vec<File>,
    setup_command: &'a str,
}

impl Renderer {
    /// With a `template`, that is used in place of the profile's.
    pub fn new(template: Option<&str>) -> Result<Self, Error> {
        let mut tera = Tera::default();
        tera.register_filter("yaml", |text: &str, _: Kwargs, _: &State| quote::yaml(text));
        tera.register_filter("shell", |text: &str, _: Kwargs, _: &State| {
            quote::shell(text)
        });
        tera.register_filter("base64", |text: &str, _: Kwargs, _: &State| {
            BASE64_STANDARD.encode(text)
        });
        tera.register_filter(
            "yaml_block",
            |text: &str, arguments: Kwargs, _: &State| -> TeraResult<String> {
                Ok(quote::yaml_block(
                    text,
                    arguments.must_get::<usize>("indent")?.clamp(1, 100),
                ))
            },
        );
        tera.add_raw_templates(BUILT_IN.into_iter().chain(template.map(|text| (OWN, text))))
            .map_err(mistake)?;
        Ok(Self(tera))
    }

    /// One machine's user-data.
    pub fn render(&self, machine: &Machine, profile: &Profile) -> Result<String, Error> {
        let name = match profile {
            _ if self.0.contains_template(OWN) => OWN,
            Profile::Legacy(_) => "legacy",
            Profile::Pointer(_) => "pointer",
            Profile::Node(_) => "node",
        };
        self.fill(name, &Self::values(machine, profile))
    }

    /// All that a template can read.
    pub fn values<'a>(machine: &'a Machine, profile: &'a Profile) -> impl Serialize + use<'a> {
        let (setup_files, setup_command) = match profile {
            Profile::Legacy(legacy) => (vec![first_boot::legacy_setup(machine, legacy)], ""),
            Profile::Pointer(_) => (Vec::new(), ""),
            Profile::Node(node) => (first_boot::files(machine, node), first_boot::START),
        };
        Values {
            machine,
            profile,
            setup_files,
            setup_command,
        }
    }

    /// Fills a user's template with [`Renderer::values`]. Nothing here bounds its time or its memory.
    pub fn fill_own(template: &str, values: &impl Serialize) -> Result<String, Error> {
        Self::new(Some(template))?.fill(OWN, values)
    }

    fn fill(&self, name: &str, values: &impl Serialize) -> Result<String, Error> {
        let context = Context::from_serialize(values).map_err(mistake)?;
        let mut output = Bounded(Vec::with_capacity(16 * 1024));
        self.0
            .render_to(name, &context, &mut output)
            .map_err(mistake)?;
        String::from_utf8(output.0).map_err(|error| Error::Template(error.to_string()))
    }
}

fn mistake(error: tera::Error) -> Error {
    Error::Template(
        error
            .to_string()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
    )
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST {
            return Err(io::Error::other("it gives more than 1 MiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
