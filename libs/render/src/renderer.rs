//! Fills a profile's built-in template, or the user's own.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use tera::{Context, Kwargs, State, Tera, TeraResult};

use crate::{Error, File, Machine, Profile, first_boot, quote};

/// The name of the user's template, as error messages show it.
const USER_TEMPLATE: &str = "template";
const BUILT_IN_TEMPLATES: [(&str, &str); 4] = [
    ("head", include_str!("../templates/head.tera")),
    ("legacy", include_str!("../templates/legacy.tera")),
    ("node", include_str!("../templates/node.tera")),
    ("pointer", include_str!("../templates/pointer.tera")),
];
/// The most that a template may produce. No cloud takes more than half of this.
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_INDENT: usize = 100;

/// Templates that are parsed once and filled for any number of machines.
///
/// A template can read nothing but [`Renderer::values`].
pub struct Renderer(Tera);

/// The variables that a template can read.
#[derive(Serialize)]
struct Values<'a> {
    #[serde(flatten)]
    machine: &'a Machine,
    #[serde(flatten)]
    profile: &'a Profile,
    /// The files that the profile needs on the machine.
    setup_files: Vec<File>,
    /// The command that starts the setup, if the template does not have its own.
    setup_command: &'a str,
}

impl Renderer {
    /// Parses the templates. A given `template` is used in place of every profile's own.
    pub fn new(template: Option<&str>) -> Result<Self, Error> {
        let mut tera = Tera::default();
        register_filters(&mut tera);

        let mut templates = BUILT_IN_TEMPLATES.to_vec();
        if let Some(template) = template {
            templates.push((USER_TEMPLATE, template));
        }
        tera.add_raw_templates(templates).map_err(template_error)?;
        Ok(Self(tera))
    }

    /// Returns the user-data for one machine.
    pub fn render(&self, machine: &Machine, profile: &Profile) -> Result<String, Error> {
        let name = if self.0.contains_template(USER_TEMPLATE) {
            USER_TEMPLATE
        } else {
            built_in_template(profile)
        };
        self.fill(name, &Self::values(machine, profile))
    }

    /// Returns the variables that a template can read.
    pub fn values<'a>(machine: &'a Machine, profile: &'a Profile) -> impl Serialize + use<'a> {
        let mut values = Values {
            machine,
            profile,
            setup_files: Vec::new(),
            setup_command: "",
        };
        match profile {
            Profile::Node(node) => {
                values.setup_files = first_boot::node_files(machine, node);
                values.setup_command = first_boot::START_COMMAND;
            }
            Profile::Legacy(legacy) => {
                values.setup_files = vec![first_boot::legacy_setup(machine, legacy)];
            }
            Profile::Pointer(_) => {}
        }
        values
    }

    /// Fills a user's template with what [`Renderer::values`] returned.
    ///
    /// Its output is limited, but its time and its memory are not. Run a template that you do not
    /// trust in a process of its own.
    pub fn fill_own(template: &str, values: &impl Serialize) -> Result<String, Error> {
        Self::new(Some(template))?.fill(USER_TEMPLATE, values)
    }

    fn fill(&self, name: &str, values: &impl Serialize) -> Result<String, Error> {
        let context = Context::from_serialize(values).map_err(template_error)?;
        let mut output = BoundedBuffer::default();
        self.0
            .render_to(name, &context, &mut output)
            .map_err(template_error)?;
        String::from_utf8(output.0).map_err(|error| Error::Template(error.to_string()))
    }
}

fn built_in_template(profile: &Profile) -> &'static str {
    match profile {
        Profile::Legacy(_) => "legacy",
        Profile::Pointer(_) => "pointer",
        Profile::Node(_) => "node",
    }
}

/// Adds the filters with which a template quotes its values.
fn register_filters(tera: &mut Tera) {
    tera.register_filter("yaml", |text: &str, _: Kwargs, _: &State| quote::yaml(text));
    tera.register_filter("yaml_block", yaml_block_filter);
    tera.register_filter("shell", |text: &str, _: Kwargs, _: &State| {
        quote::shell(text)
    });
    tera.register_filter("base64", |text: &str, _: Kwargs, _: &State| {
        BASE64_STANDARD.encode(text)
    });
}

fn yaml_block_filter(text: &str, arguments: Kwargs, _: &State) -> TeraResult<String> {
    let indent: usize = arguments.must_get("indent")?;
    Ok(quote::yaml_block(text, indent.clamp(1, MAX_INDENT)))
}

/// Puts Tera's report on one line.
fn template_error(error: tera::Error) -> Error {
    let report = error.to_string();
    let words: Vec<&str> = report.split_whitespace().collect();
    Error::Template(words.join(" "))
}

/// A buffer that refuses to grow beyond [`MAX_OUTPUT_BYTES`].
#[derive(Default)]
struct BoundedBuffer(Vec<u8>);

impl io::Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::Error::other("its output is larger than 1 MiB"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::*;
    use crate::quote::tests::HOSTILE;
    use crate::{Node, Preparation, Software, package};

    fn node_profile(software: Software) -> Profile {
        Profile::Node(Box::new(Node {
            preparation: Preparation {
                software,
                install: true,
                has_containerd: true,
                uses_cgroupfs: false,
                proxy: None,
                no_proxy: Vec::new(),
                registry_mirrors: BTreeMap::new(),
                package_mirror: None,
                containerd_mirror: None,
                pause_image: None,
            },
            may_reboot: false,
            join: "true\n".to_owned(),
            clear: "true\n".to_owned(),
            credential: "/var/lib/kubelet/pki/kubelet-client-current.pem".to_owned(),
            version: "1.34.3".to_owned(),
            server: "192.0.2.1:6443".to_owned(),
            ca_hashes: Vec::new(),
            token: "abcdef.0123456789abcdef".to_owned(),
            token_expires: "2027-01-31T21:00:00Z".to_owned(),
        }))
    }

    #[test]
    fn hostile_text_stays_one_value_in_the_user_data() {
        let renderer = Renderer::new(None).unwrap();
        let profile = node_profile(Software::Edgecore(None));

        for &text in HOSTILE {
            let machine = Machine {
                name: text.to_owned(),
                ssh_keys: vec![text.to_owned()],
                files: vec![File::new(text, "0644", text)],
                commands: vec![text.to_owned()],
                ..Machine::default()
            };
            let user_data = renderer.render(&machine, &profile).unwrap();

            let config: Value = serde_saphyr::from_str(&user_data).unwrap();
            assert_eq!(config["hostname"], text);
            assert_eq!(config["ssh_authorized_keys"], json!([text]));
            assert_eq!(
                config["write_files"].as_array().unwrap().last().unwrap(),
                &json!({"path": text, "permissions": "0644", "content": text})
            );
            assert_eq!(
                config["runcmd"],
                json!([["sh", "-c", text], first_boot::START_COMMAND])
            );
        }
    }

    #[test]
    fn the_built_in_scripts_leave_room_for_a_join_on_aws() {
        const ROOM_FOR_JOIN_AND_CLEAR: usize = 5 * 1024;
        let renderer = Renderer::new(None).unwrap();

        for software in [
            Software::Kubelet("1.34.3".to_owned()),
            Software::Edgecore(None),
        ] {
            let profile = node_profile(software);
            let user_data = renderer.render(&Machine::default(), &profile).unwrap();
            package::check_size(user_data.len() + ROOM_FOR_JOIN_AND_CLEAR, "aws").unwrap();
        }
    }

    #[test]
    fn a_template_may_produce_one_mebibyte_and_no_more() {
        let fill = |size| Renderer::fill_own("{{ text }}", &json!({"text": "x".repeat(size)}));

        assert_eq!(fill(MAX_OUTPUT_BYTES).unwrap().len(), MAX_OUTPUT_BYTES);
        assert!(matches!(
            fill(MAX_OUTPUT_BYTES + 1),
            Err(Error::Template(_))
        ));
    }

    #[test]
    fn an_unknown_variable_is_reported_on_one_line() {
        let error = Renderer::fill_own("a\n{{ typo }}\n", &json!({})).unwrap_err();

        let message = error.to_string();
        assert!(message.contains("typo"), "{message}");
        assert!(!message.contains('\n'), "{message}");
    }
}
