//! Every request, by every role in every scope, through nats-py and through the CLI.

use jiff::{SignedDuration, Timestamp};
use muster_messages::access::UserRole;
use muster_messages::api::RequestKind;
use serde_json::{Value, json};

use super::requests::{self, Case, MANIFEST, Reach};
use super::sites::TwoSites;
use super::{Person, scopes};
use crate::support::lab_file;

const FORBIDDEN: &str = "request.forbidden";

/// A scope, as the flags of `muster enroll` and as what it includes.
struct Scope {
    flags: &'static str,
    sites: Option<&'static str>,
    has_prod: bool,
}

const SCOPES: [Scope; 5] = [
    Scope::new("", None, true),
    Scope::new("--sites 'o*'", Some("oslo"), true),
    Scope::new("--sites '!oslo' --clusters prod", Some("rome"), true),
    Scope::new("--clusters 'pro?'", None, true),
    Scope::new("--clusters staging", None, false),
];

impl Scope {
    const fn new(flags: &'static str, sites: Option<&'static str>, has_prod: bool) -> Self {
        Self {
            flags,
            sites,
            has_prod,
        }
    }

    fn has_site(&self, site: &str) -> bool {
        self.sites.is_none_or(|own| own == site)
    }

    fn includes(&self, reach: Reach) -> bool {
        match reach {
            Reach::Anywhere => true,
            Reach::Cluster => self.has_prod,
            Reach::Site => self.has_site("oslo"),
            Reach::Node => self.has_prod && self.has_site("oslo"),
            Reach::WholeSite => self.flags.is_empty() || self.sites == Some("oslo"),
            Reach::WholeCluster => self.has_prod && self.sites.is_none(),
            Reach::Everywhere => self.flags.is_empty(),
        }
    }
}

struct Tester {
    name: String,
    role: UserRole,
    scope: &'static Scope,
    person: Person,
}

impl Tester {
    fn all(fleet: &TwoSites) -> Vec<Self> {
        let mut testers = Vec::new();
        for &role in UserRole::ALL {
            for (number, scope) in SCOPES.iter().enumerate() {
                let name = format!("{role}.{number}");
                let flags = format!("--role {role} {}", scope.flags);
                let person = Person::enroll(&fleet.deployment, &name, &flags);
                person.cli.write("object.yaml", MANIFEST);
                person.cli.write("sites.json", "sites: []");
                testers.push(Self {
                    name,
                    role,
                    scope,
                    person,
                });
            }
        }
        testers
    }

    fn may(&self, case: &Case) -> bool {
        self.role >= case.role && self.scope.includes(case.reach)
    }

    /// Returns what is wrong with a reply, or with a command's output.
    fn faults(&self, case: &Case, output: &str, is_success: bool) -> Vec<String> {
        let error = serde_json::from_str::<Value>(output).map(|reply| reply["error"].clone());
        let error = error.unwrap_or_default();
        let mut faults = Vec::new();

        let expected = if self.may(case) {
            case.error
        } else {
            Some(FORBIDDEN)
        };
        if error["code"].as_str() != expected || (expected.is_none() && !is_success) {
            faults.push(format!("expected {expected:?}"));
        }
        let message = error["message"].as_str().unwrap_or_default();
        let lacks_only_role = self.role < case.role && self.scope.includes(case.reach);
        if lacks_only_role && !message.contains("needs the role ") {
            faults.push("the role is not named".to_owned());
        }

        for site in ["oslo", "rome"].into_iter().filter(|_| self.may(case)) {
            let is_visible = self.scope.has_site(site) && self.scope.has_prod;
            let is_shown = output.contains(site);
            if (is_shown && !self.scope.has_site(site))
                || (case.lists_sites && is_shown != is_visible)
            {
                faults.push(format!("{site} is shown: {is_shown}"));
            }
        }
        if self.scope.sites.is_some() && output.contains("\"theirs\"") {
            faults.push("a Node in no site is shown".to_owned());
        }

        let start: String = output.chars().take(400).collect();
        let context = format!(
            "{} ({}), {} {}",
            self.name, self.scope.flags, case.request, case.body
        );
        (faults
            .iter()
            .map(|fault| format!("{context}: {fault}, in {start}")))
        .collect()
    }
}

fn fill_in(text: &str, fleet: &TwoSites) -> String {
    let later = Timestamp::now() + SignedDuration::from_hours(7 * 24);
    text.replace("$JOIN", &fleet.join)
        .replace("$LOGS", &fleet.logs)
        .replace("$EXEC", &fleet.exec)
        .replace("$IDENTITY", &lab_file("id"))
        .replace("$OUTPUT", fleet.logs_output.as_str().unwrap())
        .replace("$KEY", &fleet.oslo_key)
        .replace("$LATER", &format!("rollout: {{startAt: '{later}'}}"))
        .replace("$DETACHED", &format!("--detach --start-at {later}"))
}

/// Sends every request from nats-py, with a header that claims another user's name.
fn faults_through_python(fleet: &TwoSites, testers: &[Tester], cases: &[Case]) -> Vec<String> {
    let pairs = || {
        testers
            .iter()
            .flat_map(|it| cases.iter().map(move |case| (it, case)))
    };
    let describe = |(tester, case): (&Tester, &Case)| {
        let mut request = (tester.person).request(case.request, fill_in(&case.body, fleet));
        request["headers"] = json!({"Muster-User": "forged", "Muster-Client": "test"});
        if let Some((name, value)) = case.header {
            request["headers"][name] = value.into();
        }
        request
    };
    let requests: Vec<_> = pairs().map(describe).collect();

    let replies = fleet.deployment.send_from_python(&requests);
    assert_eq!(replies.len(), requests.len());
    let judge = |((tester, case), reply): ((&Tester, &Case), String)| {
        let is_answered = !["", "violation", "silence"].contains(&&*reply);
        tester.faults(case, &reply, is_answered)
    };
    pairs().zip(replies).flat_map(judge).collect()
}

fn faults_through_cli(fleet: &TwoSites, testers: &[Tester], cases: &[Case]) -> Vec<String> {
    let mut faults = Vec::new();
    for case in cases {
        let Some(command) = case.command else {
            continue;
        };
        let cluster = if case.reach == Reach::Anywhere {
            ""
        } else {
            "--cluster prod"
        };
        let arguments = format!("-o json {cluster} {}", fill_in(command, fleet));

        let running: Vec<_> = (testers.iter().map(|it| it.person.cli.start(&arguments))).collect();
        for (tester, process) in testers.iter().zip(running) {
            let run = process.wait();

            // The standard output of a session is the host's, so its error is only in words.
            let mut output = run.stdout;
            if case.request == RequestKind::Session && run.status == Some(2) {
                let code = run.stderr.contains(" needs ").then_some(FORBIDDEN);
                output = json!({"error": {"code": code, "message": run.stderr}}).to_string();
            }
            let found = tester.faults(case, &output, run.status == Some(0));
            faults.extend(
                found
                    .iter()
                    .map(|it| format!("`{command}`: {it} {}", run.stderr)),
            );
        }
    }
    faults
}

/// Returns a fault for each tester whose audit entries do not match what they were refused.
fn faults_in_audit_log(fleet: &TwoSites, testers: &[Tester], cases: &[Case]) -> Vec<String> {
    let log = fleet.deployment.operator().run("audit -o json").exits(0);
    assert!(!log.stdout.contains("forged"));
    let entries = log.json();

    let mut faults = Vec::new();
    for tester in testers {
        let is_refusal = |entry: &&Value| {
            entry["user"] == tester.name && entry["verified"] == true && entry["allowed"] == false
        };
        let stored = entries
            .as_array()
            .unwrap()
            .iter()
            .filter(is_refusal)
            .count();
        let expected = cases.iter().filter(|case| !tester.may(case)).count();
        if stored != expected {
            faults.push(format!("{}: {stored} of {expected} refusals", tester.name));
        }
    }
    faults
}

#[test]
fn each_role_and_scope_allows_exactly_its_requests() {
    needs_deployment!();
    let fleet = TwoSites::start();
    scopes::check_all(&fleet);

    let testers = Tester::all(&fleet);
    let cases = requests::all();
    let mut faults = faults_through_python(&fleet, &testers, &cases);
    faults.extend(faults_in_audit_log(&fleet, &testers, &cases));
    faults.extend(faults_through_cli(&fleet, &testers, &cases));

    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
