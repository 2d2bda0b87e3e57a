//! The web console, in Chromium and from curl.

mod access;
mod browser;
mod changes;
mod pages;
mod requests;
mod rollout;

use std::process::Command;

use crate::support::{Muster, Process, output_of, wait_for};

/// A running `muster console`.
struct Console {
    process: Process,
    /// Its URL, with no slash at the end.
    url: String,
}

/// An HTTP response.
struct Response {
    status: u16,
    /// Its headers and its body.
    text: String,
}

impl Console {
    fn start(user: &Muster, flags: &str) -> Self {
        let flags = if flags.contains("--listen") {
            flags.to_owned()
        } else {
            format!("--listen 127.0.0.1:0 {flags}")
        };
        let process = user
            .start(&format!("console {flags}"))
            .wait_for_log("open this link");
        let url = wait_for("the console prints its link", || {
            Some(process.stdout().split_once("/login")?.0.to_owned())
        });
        Self { process, url }
    }

    /// Returns the link that the console has printed last.
    fn login_link(&self) -> String {
        self.process.stdout().lines().last().unwrap().to_owned()
    }

    /// Logs in, and returns the session's `Cookie` header.
    fn log_in(&self) -> String {
        let response = curl(&[&self.login_link()]);
        format!("Cookie: {}", response.between("set-cookie: ", ";"))
    }

    fn request(&self, path: &str, arguments: &[&str]) -> Response {
        curl(&[&[&*format!("{}{path}", self.url)], arguments].concat())
    }

    /// Submits a form as the browser of the session with this `Cookie` header would.
    fn post(&self, path: &str, cookie: &str, fields: &str) -> Response {
        let page = self.request("/jobs", &["-H", cookie]);
        let token = page.between(r#"name="csrf" value=""#, "\"");
        let origin = format!("Origin: {}", self.url);
        self.request(
            path,
            &[
                "-H",
                cookie,
                "-H",
                &origin,
                "-d",
                &format!("csrf={token}&{fields}"),
            ],
        )
    }
}

impl Response {
    #[track_caller]
    fn between(&self, start: &str, end: &str) -> &str {
        let (_, rest) = self.text.split_once(start).expect(&self.text);
        rest.split_once(end).unwrap().0
    }
}

fn curl(arguments: &[&str]) -> Response {
    let text = output_of(
        Command::new("curl")
            .args(["-sSi", "--noproxy", "*"])
            .args(arguments),
    );
    let status = text.split(' ').nth(1).unwrap().parse().unwrap();
    Response { status, text }
}
