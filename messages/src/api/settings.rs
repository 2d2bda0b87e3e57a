//! The reply to `settings`: a stored job, as a job file without secrets.

use std::mem::take;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::job::{Job, Keadm, MaintenanceSettings};

/// A job's settings. A long list of hosts takes several replies, each with a part of the list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobSettings {
    /// The job file. It is plain JSON, so that a client keeps the fields that it does not know.
    pub job: Value,
    /// The fields that were left out because they may be secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub omitted: Vec<String>,
    /// The `from` of the reply with the next hosts, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<u64>,
}

impl JobSettings {
    /// Removes from `job` whatever may be secret, encrypted or not, and what Muster has filled in.
    ///
    /// It also removes the idempotency key, so that submitting the result gives a new job.
    pub fn new(mut job: Job, next: Option<u64>) -> Self {
        let omitted = remove_secrets(&mut job);
        job.spec_mut().clear_generated_fields();
        job.common_mut().idempotency_key = None;

        Self {
            job: json!(job),
            omitted,
            next,
        }
    }
}

/// Removes the fields that may be secret, and returns the names of those that had a value.
fn remove_secrets(job: &mut Job) -> Vec<String> {
    let credentials = take(&mut job.common_mut().sealed_credentials);
    let mut fields = vec![("sealedCredentials", !credentials.is_empty())];
    let mut values = Vec::new();

    match job {
        Job::Join(join) => {
            let was_sealed = !take(&mut join.settings.sealed_settings).is_empty();
            values = remove_secret_values(&mut join.settings.keadm, was_sealed);
        }
        Job::Render(render) => {
            let settings = &mut render.settings;
            let was_sealed = settings.sealed_settings.take().is_some();
            values = remove_secret_values(&mut settings.keadm, was_sealed);
            settings.recipient = None;
            fields.extend([
                ("sealedSettings", was_sealed),
                ("sealedInputs", settings.sealed_inputs.take().is_some()),
                ("commands", !take(&mut settings.commands).is_empty()),
                ("files", !take(&mut settings.files).is_empty()),
                ("template", settings.template.take().is_some()),
            ]);
        }
        Job::Apply(apply) => {
            apply.manifests = None;
            apply.uploads.clear();
            fields.push(("manifests", true));
        }
        Job::Exec(exec) => {
            exec.take_command();
            exec.sealed_command = None;
            exec.command_id = None;
            fields.push(("command", true));
        }
        Job::Upgrade(job) => fields.push(("check", remove_check(&mut job.maintenance))),
        Job::Reboot(job) => fields.push(("check", remove_check(&mut job.maintenance))),
        Job::Patch(job) => fields.push(("check", remove_check(&mut job.maintenance))),
        _ => {}
    }

    let names = fields.into_iter().filter(|(_, had_value)| *had_value);
    names
        .map(|(name, _)| name.to_owned())
        .chain(values)
        .collect()
}

/// Removes the user's check, and returns whether there was one. If encrypted, it is a generated field.
fn remove_check(settings: &mut MaintenanceSettings) -> bool {
    let had_check = settings.has_check();
    settings.check = None;
    had_check
}

/// Removes the secret values of `keadm.set`, and returns their paths.
///
/// Encrypting a value leaves an empty one in its place, which must not pass for the real setting.
fn remove_secret_values(keadm: &mut Keadm, was_sealed: bool) -> Vec<String> {
    let mut paths = Vec::new();
    keadm.set.retain(|path, value| {
        let is_secret = value.is_secret(path) || (was_sealed && value.is_empty());
        if is_secret {
            paths.push(format!("keadm.set.{path}"));
        }
        !is_secret
    });
    paths
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    #[test]
    fn no_secret_is_left_whether_or_not_the_client_encrypted_it() {
        let set = "keadm: {set: {a.mqttPassword: SECRET, a.url: 'tcp://u:SECRET@h', \
                   a.server: 'tcp://SECRET@h', a.port: 1}}";
        let files = [
            format!("kind: Join\nhosts: [{{address: a}}]\nsealedCredentials: {{a: SECRET}}\n{set}"),
            format!(
                "kind: Render\nprofile: keadm\nmachines: [{{name: a}}]\ncommands: [echo SECRET]\n\
                 files: [{{path: /a, content: SECRET}}]\ntemplate: SECRET\n{set}"
            ),
        ];

        for file in files {
            let plain = Job::parse(format!("apiVersion: muster/v1\n{file}").as_bytes()).unwrap();
            let mut sealed = plain.clone();
            let seal = |_: &_, _: &_| Ok::<_, Infallible>("SECRET".to_owned());
            sealed.seal_secret_settings(seal).unwrap();

            for job in [plain, sealed] {
                let settings = JobSettings::new(job, None);
                let text = settings.job.to_string();

                assert!(!text.contains("SECRET"), "{text}");
                assert_eq!(settings.job["keadm"]["set"], json!({"a.port": "1"}));
                assert!(settings.omitted.contains(&"keadm.set.a.url".to_owned()));
                Job::parse(text.as_bytes()).unwrap();
            }
        }
    }

    #[test]
    fn a_check_is_left_out_and_listed_as_omitted() {
        for kind in ["Upgrade\nto: v1.34.3", "Reboot", "Patch"] {
            let file = format!(
                "apiVersion: muster/v1\nkind: {kind}\nnodes: [{{name: a}}]\ncheck: echo SECRET"
            );
            let plain = Job::parse(file.as_bytes()).unwrap();
            let mut sealed = plain.clone();
            let seal = |_: &_, _: &_| Ok::<_, Infallible>("SECRET".to_owned());
            sealed.seal_secret_settings(seal).unwrap();

            for job in [plain, sealed] {
                let settings = JobSettings::new(job, None);

                assert!(!settings.job.to_string().contains("SECRET"), "{kind}");
                assert_eq!(settings.omitted, ["check"]);
            }
        }
    }
}
