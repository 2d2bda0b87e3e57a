//! Which requests the console refuses, and where it agrees to listen.

use rustix::process::Signal;
use serde_json::json;

use super::{Console, curl};
use crate::support::{Fleet, Muster, Process, assert_has, eventually, sh};

/// A job that waits, since its site has no agent.
const WAITING_JOB: &str = "{apiVersion: muster/v1, kind: HostKeys, hosts: [{address: a}]}";

#[test]
fn a_request_needs_a_session_and_must_be_for_the_console_and_from_it() {
    let fleet = Fleet::start();
    let job = fleet.api().submit(WAITING_JOB);
    let user = fleet.user();
    let console = Console::start(&user, "");
    let page = format!("/jobs/{job}");
    let cancel = format!("{page}/cancel");

    for arguments in [&[][..], &["-H", "Accept: text/event-stream"], &["-d", ""]] {
        for path in ["/", &page, &cancel] {
            let response = console.request(path, arguments);
            assert_eq!(response.status, 401, "{path} {arguments:?}");
            assert!(!response.text.contains(&job));
        }
    }

    let link = console.login_link();
    assert_eq!(curl(&[&link, "-H", "Host: evil.example"]).status, 403);
    assert_eq!(curl(&[&link, "--head"]).status, 405);
    let cookie = console.log_in();
    assert_eq!(curl(&[&link]).status, 401);
    assert_ne!(console.login_link(), link);

    let shown = console.request(&page, &["-H", &cookie]);
    assert_eq!(shown.status, 200);
    assert_has(
        &shown.text,
        "content-security-policy: default-src 'none'; script-src 'self';",
    );

    let form = format!("csrf={}", shown.between(r#"name="csrf" value=""#, "\""));
    for foreign in [
        "Host: evil.example",
        "Origin: http://evil.example",
        "Origin: null",
    ] {
        assert_eq!(
            console
                .request(&page, &["-H", &cookie, "-H", foreign])
                .status,
            403
        );
        assert_eq!(
            console
                .request(&cancel, &["-H", &cookie, "-H", foreign, "-d", &form])
                .status,
            403
        );
    }
    let other_session = console.log_in();
    for (cookie, form) in [
        (&cookie, ""),
        (&cookie, "csrf=guess"),
        (&other_session, &form),
    ] {
        assert_eq!(
            console.request(&cancel, &["-H", cookie, "-d", form]).status,
            403,
            "{form}"
        );
    }
    assert_eq!(console.request(&cancel, &["-H", &cookie]).status, 200);
    assert_eq!(fleet.api().status(&job)["state"], "running");

    assert_eq!(console.post(&cancel, &cookie, "").status, 303);
    assert_eq!(fleet.api().status(&job)["state"], "cancelled");
    assert_eq!(console.post("/logout", &cookie, "").status, 303);
    assert_eq!(console.request(&page, &["-H", &cookie]).status, 401);
    console.process.signal(Signal::INT).exits(0);
}

#[test]
fn a_form_that_is_submitted_twice_retries_a_job_once() {
    let fleet = Fleet::start();
    let api = fleet.api();
    let job = api.submit(WAITING_JOB);
    api.expect_ok("cancel", json!({"job": job}));
    let user = fleet.user();
    let console = Console::start(&user, "");
    let cookie = console.log_in();

    let retry = format!("/jobs/{job}/retry");
    let confirmation = console.request(&retry, &["-H", &cookie]);
    let form = format!(
        "form={}",
        confirmation.between(r#"name="form" value=""#, "\"")
    );
    let next_pages = [1, 2].map(|_| {
        console
            .post(&retry, &cookie, &form)
            .between("location: ", "\r")
            .to_owned()
    });
    let jobs = api.list("jobs");
    assert_eq!(jobs.len(), 2);
    assert_eq!(
        next_pages,
        [1, 2].map(|_| format!("/jobs/{}", jobs[0]["job"].as_str().unwrap()))
    );

    assert_has(
        &console.request(&retry, &["-H", &cookie]).text,
        "has already retried it",
    );
    assert_eq!(
        console
            .request(&format!("/jobs/{job}/pause"), &["-H", &cookie])
            .status,
        409
    );
    // One that has failed does not look like a success the second time.
    for _ in 0..2 {
        assert_eq!(
            console
                .post(&format!("/jobs/{job}/pause"), &cookie, "form=1")
                .status,
            409
        );
    }
}

#[test]
fn a_stream_sends_only_what_the_page_lacks_and_ends_with_its_session() {
    let fleet = Fleet::start();
    let user = fleet.user();
    let console = Console::start(&user, "");
    let cookie = console.log_in();
    let version = console
        .request("/jobs", &["-H", &cookie])
        .between("data-version=\"", "\"")
        .to_owned();
    let follow = || {
        let headers =
            format!("-H '{cookie}' -H 'Accept: text/event-stream' -H 'Last-Event-ID: {version}'");
        let stream = Process::start(
            &mut user.shell(&format!("exec curl -sN {headers} {}/jobs", console.url)),
        );
        eventually("an event arrives", || stream.stdout().contains("\n\n"));
        stream
    };
    assert_has(&follow().stdout(), r#""regions":[null,null,null]"#);

    let job = fleet.api().submit(WAITING_JOB);
    let resumed = follow();
    eventually("the job that came meanwhile is sent", || {
        resumed.stdout().contains(&job)
    });
    console.post("/logout", &cookie, "");
    resumed.wait().exits(0);
}

#[test]
fn any_address_but_loopback_needs_tls_or_a_flag() {
    // In the lab, 0.0.0.0 is only the lab's own addresses.
    needs_lab!();
    let fleet = Fleet::start();
    let user = fleet.user();
    user.run("console --listen 0.0.0.0:0")
        .exits(2)
        .stderr_has("--insecure-http");

    let plain = Console::start(&user, "--listen 0.0.0.0:0 --insecure-http");
    assert_has(&plain.process.stderr(), "warning: serving plain HTTP");
    let taken = format!(
        "console --listen {}",
        plain.url.trim_start_matches("http://")
    );
    user.run(&taken)
        .exits(2)
        .stderr_has("choose another address with --listen");

    for name in ["a", "b"] {
        sh(&format!(
            "openssl req -x509 -newkey ed25519 -nodes -subj /CN=console -addext subjectAltName=IP:10.77.0.1 \
               -keyout {0}.key -out {0}.crt 2>/dev/null",
            user.path(name)
        ));
    }
    for (files, cause) in [
        ("a.crt --https-key b.key", "its own key"),
        ("a.key --https-key a.key", "no certificate"),
    ] {
        user.run(&format!("console --https-cert {files}"))
            .exits(2)
            .stderr_has(cause);
    }
    let secure = Console::start(
        &user,
        "--listen 10.77.0.1:0 --https-cert a.crt --https-key a.key",
    );
    let login = curl(&[&secure.login_link(), "--cacert", &user.path("a.crt")]);
    assert_has(login.between("set-cookie: ", "\n"), "Secure");
}

#[test]
fn on_a_state_directory_it_shows_the_jobs_of_other_commands_and_leaves_retries_to_them() {
    let user = Muster::new();
    let console = Console::start(&user, "");
    let cookie = console.log_in();
    for path in ["/", "/nodes", "/jobs", "/csrs", "/audit"] {
        let page = console.request(path, &["-H", &cookie]);
        assert_eq!(page.status, 200, "{path}");
        assert_has(&page.text, r#"class="empty""#);
    }

    let job = user.run("hostkeys 127.0.0.1:1 -o json").exits(1).job();
    let page = console
        .request(&format!("/jobs/{job}"), &["-H", &cookie])
        .text;
    assert_has(&page, "ssh.unreachable");
    assert_has(&page, &format!("muster retry {job}"));
    assert!(!page.contains("action-retry"));
    assert_eq!(
        console
            .post(&format!("/jobs/{job}/retry"), &cookie, "")
            .status,
        409
    );
}
