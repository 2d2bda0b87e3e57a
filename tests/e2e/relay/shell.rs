//! `muster ssh`: commands, pipes, sudo and a real terminal.

use serde_json::json;

use super::{Shop, TILL, audit_entry, person, script};
use crate::ssh::{PASSWORD, Server};
use crate::support::{
    Deployment, Muster, Process, assert_has, assert_no_file_has, eventually, lab_file,
};
use crate::terminal::Terminal;

/// Closes its own side of a connection at once, and then counts the bytes that it gets.
const HALF_CLOSING_SERVER: &str = "\
import socket
peer, _ = socket.create_server(('', 7002)).accept()
peer.sendall(b'ready')
peer.shutdown(socket.SHUT_WR)
print(len(peer.makefile('rb').read()))
";

/// Runs `muster ssh` in a terminal, which then says whether its settings are as before.
fn terminal<'a>(user: &'a Muster, arguments: &str) -> Terminal<'a> {
    let check = "status=$?; stty -a | grep -q -- -icanon || echo restored; (exit $status)";
    Terminal::run(user, &format!("ssh {arguments}; {check}"))
}

#[test]
fn commands_pipes_and_exit_statuses_work_and_nothing_of_them_is_stored() {
    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("pipes", "east", &deployment, &["--light"]);
    let west = Shop::new("pipes", "west", &deployment, &["--light"]);
    let (coordinator, _home) = deployment.coordinator();
    let agents = [east.agent(""), west.agent("")];
    deployment.wait_for_agents(2);
    let ana = person(&deployment, "ana", "--role admin --sites east");
    let ssh = format!("ssh {}", east.till());

    // The user has no key, and the host's own must be trusted first.
    let unknown = ana.run(&format!("{ssh} -- true")).exits(255);
    unknown.stderr_has("ssh.host_key_unknown");
    let key = format!("--host-key {}", east.till.key_fingerprint());
    ana.run(&format!("{ssh} {key} -- true")).exits(0);
    let other_key = format!("--host-key {}", west.till.key_fingerprint());
    let mismatch = ana.run(&format!("{ssh} {other_key} -- true")).exits(255);
    mismatch.stderr_has("ssh.host_key_mismatch");
    east.pin_till(&ana);

    let line = "'echo t0p-$((1+1))-secret; echo complaint >&2; test -t 0 || exit 7'";
    let run = ana.run(&format!("{ssh} -- {line}")).exits(7);
    assert_eq!(
        (&*run.stdout, &*run.stderr),
        ("t0p-2-secret\n", "complaint\n")
    );
    let exact = ana.run(&format!(r#"{ssh} printf '[%s]' 'a b' '$HOME' '' -o"#));
    assert_eq!(exact.exits(0).stdout, "[a b][$HOME][][-o]");
    ana.run(&format!("{ssh} -- 'kill -9 $$'")).exits(137);
    ana.run(&format!("{ssh} -- 'kill -USR2 $$'")).exits(140);
    let unnamed = ana.run(&format!("{ssh} -- 'kill -BUS $$'")).exits(255);
    unnamed.stderr_has("ended by a signal");
    ana.run(&format!("{ssh} -- no-such-program")).exits(127);
    // nohup leaves standard input like this.
    ana.run(&format!("{ssh} -- cat 0>/dev/null")).exits(0);
    ana.run(&format!("{ssh} -t -- tty"))
        .exits(0)
        .stdout_has("/dev/pts/");

    let pipes = format!(
        "head -c 3000000 /dev/urandom >sent; muster {ssh} -- cat <sent | cmp - sent
         echo 'id -u; pwd' | muster {ssh}
         muster {ssh} -- yes | head -1 || echo ${{PIPESTATUS[0]}}"
    );
    assert_eq!(script(&ana, &pipes), "0\n/root\ny\n141");
    let full = ana
        .run(&format!("{ssh} -- echo lost >/dev/full"))
        .exits(255);
    full.stderr_has("No space left");

    // The end of the input reaches the host, which can still answer.
    east.till
        .sh("setsid busybox nc -l -p 7000 -e wc -c &>/dev/null &");
    eventually("the server listens", || {
        east.till.sh("ss -ltn").contains(":7000")
    });
    let counted = format!("printf 12345 | muster proxy {} 7000", east.till());
    assert_eq!(script(&ana, &counted), "5");

    // The end of the output reaches the user, who only then sends the input.
    ana.write("server.py", HALF_CLOSING_SERVER);
    let serve = format!("exec ip netns exec {} python server.py", east.till.name);
    let server = Process::start(&mut ana.shell(&serve));
    eventually("the server listens", || {
        east.till.sh("ss -ltn").contains(":7002")
    });
    let half_closed = format!(
        "mkfifo answer
         {{ cat answer >greeting; head -c 3000000 /dev/zero; }} | muster proxy {} 7002 >answer
         cat greeting",
        east.till()
    );
    assert_eq!(script(&ana, &half_closed), "ready");
    assert_eq!(server.wait().exits(0).stdout, "3000000\n");

    ana.write(
        "shops.csv",
        &format!("site,name,ip\neast,till-e,{TILL}\nwest,till-w,{TILL}\n"),
    );
    let listed = ana.run("ssh -i shops.csv till-e -- hostname").exits(0);
    assert_eq!(listed.stdout.trim(), east.till.name);

    let reader = deployment.operator();
    let olga = person(&deployment, "olga", "--role operator");
    for (user, arguments, status, cause) in [
        (
            &ana,
            "ssh -i shops.csv till-w".to_owned(),
            2,
            "the site west",
        ),
        (
            &ana,
            "ssh no-such-till".to_owned(),
            2,
            "no node is known as",
        ),
        (
            &ana,
            format!("{ssh} -- {}", "x".repeat(9000)),
            2,
            "longer than",
        ),
        (
            &ana,
            "proxy --site east 10.77.0.250".to_owned(),
            255,
            "site.address_refused",
        ),
        (
            &ana,
            "ssh --site east localhost".to_owned(),
            255,
            "site.address_refused",
        ),
        (
            &ana,
            format!("proxy -o json {} 7001", east.till()),
            255,
            "refused",
        ),
        (&ana, format!("proxy {}:22 81", east.till()), 2, "22 and 81"),
        (
            &ana,
            format!("ssh -i {} till", lab_file("id")),
            2,
            "--identity",
        ),
        (&reader, format!("ssh {TILL}"), 3, "needs --site"),
        (&olga, ssh.clone(), 2, "needs the role admin"),
        (
            &olga,
            format!("proxy -o json {}", east.till()),
            2,
            "needs the role admin",
        ),
    ] {
        let run = user.run(&arguments).exits(status);
        run.stderr_has(cause);
        assert_eq!(run.stdout, "");
    }

    let unknown = json!([{"name": "no-such-till"}]);
    for wanted in [
        json!({"action": "ssh", "targets": unknown, "outcome": "failed"}),
        json!({"action": "ssh", "code": "session.canceled", "outcome": "canceled"}),
    ] {
        audit_entry(&reader, &wanted);
    }
    let unwritten = audit_entry(
        &reader,
        &json!({"code": "session.lost", "outcome": "failed"}),
    );
    assert_has(unwritten["detail"].as_str().unwrap(), "No space left");
    audit_entry(
        &reader,
        &json!({"user": "olga", "action": "ssh", "allowed": false}),
    );
    audit_entry(
        &reader,
        &json!({"user": "ana", "code": "site.address_refused", "allowed": false}),
    );
    let log = reader.run("audit -o json").exits(0).stdout;
    assert_has(&log, "0 bytes to the host, 23 bytes from it; exit status 7");
    assert_has(&log, "3000000 bytes to the host, 3000000 bytes from it");

    for secret in ["t0p-$((1+1))", "t0p-2-secret"] {
        assert_no_file_has(&deployment.file("nats/store"), secret);
        assert!(!coordinator.stderr().contains(secret) && !agents[0].0.stderr().contains(secret));
    }
}

#[test]
fn a_full_screen_program_runs_in_a_terminal_that_is_restored_however_the_session_ends() {
    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("screen", "east", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let _agent = east.agent("");
    let ana = person(&deployment, "ana", "--role admin");
    east.pin_till(&ana);

    let shell = terminal(&ana, &east.till());
    shell.until("root@screen-east-till:~#");
    east.till.write("/tmp/note", "first");
    shell.type_line("busybox vi /tmp/note; echo edited-$?");

    // The editor draws its status line on the last row.
    let wait_for_height = |height: usize| {
        eventually("the editor fills the terminal", || {
            let screen = shell.rows();
            let status_line = screen.lines().nth(height - 1).unwrap_or_default();
            screen.starts_with("first") && status_line.starts_with("- /tmp/note")
        });
    };
    wait_for_height(40);
    shell.resize(100, 20);
    wait_for_height(20);
    shell.type_line(":s/first/second/");
    shell.until("second");
    shell.type_line(":wq");
    shell.until("edited-0");
    assert_eq!(east.till.sh("cat /tmp/note"), "second");

    // Ctrl-C goes to the host.
    shell.type_line("stty size; sleep 901");
    shell.until("20 100");
    eventually("the command runs", || east.till_runs("sleep 901"));
    shell.press("C-c");
    eventually("the command has ended", || !east.till_runs("sleep 901"));
    shell.type_line("exit 9");
    assert_has(&shell.until("exit status 9"), "restored");
    drop(shell);

    let bo = person(&deployment, "bo", "--role admin");
    let hung = terminal(
        &bo,
        &format!("{} -- 'stty raw; echo deaf; exec sleep 902'", east.till()),
    );
    hung.until("deaf");
    hung.type_line("");
    hung.press("'~' .");
    assert_has(&hung.until("exit status 130"), "restored");
    eventually("the host has hung up", || !east.till_runs("sleep 902"));
    audit_entry(&ana, &json!({"user": "bo", "outcome": "canceled"}));

    let cy = person(&deployment, "cy", "--role admin");
    let killed = terminal(&cy, &format!("{} -- top", east.till()));
    killed.until("load average");
    script(
        &cy,
        &format!("kill $(ps -o pid= --ppid {})", killed.shell_pid()),
    );
    assert_has(&killed.until("exit status 130"), "restored");
    audit_entry(&ana, &json!({"user": "cy", "outcome": "canceled"}));

    // The host gets the erase key, and a redirected standard error stays separate.
    let di = person(&deployment, "di", "--role admin");
    let till = east.till();
    let commands = format!(
        "{till} -- 'echo complaint >&2' 2>errors; stty erase ^H; muster ssh {till} -- stty"
    );
    assert_has(
        &terminal(&di, &commands).until("exit status 0"),
        "erase = ^H",
    );
    assert_eq!(di.read("errors"), "complaint\n");
}

#[test]
fn a_user_with_sudo_gets_a_root_shell_and_never_sees_the_password() {
    needs_deployment!();
    let deployment = Deployment::start();
    let east = Shop::new("sudo", "east", &deployment, &["--light"]);
    let _coordinator = deployment.coordinator();
    let ana = deployment.operator();
    let password = ana.write("password", PASSWORD);
    let _agent = east.agent(&format!("--password-file {password}"));
    east.pin_till(&ana);

    let till = &east.till;
    till.add_user("fishy", "-G sudo -s /usr/bin/fish");
    till.add_user("free", "");
    till.write("/etc/sudoers.d/free", "free ALL=(ALL) NOPASSWD: ALL");
    till.write(
        "/etc/fish/conf.d/noise.fish",
        "echo Welcome; echo careful >&2",
    );
    till.sh("sed -i 's/pam_unix.so/& nodelay/' /etc/pam.d/common-auth");

    for sudoers in ["", "Defaults requiretty"] {
        till.write("/etc/sudoers.d/terminal", sudoers);
        for login in ["fishy", "free"] {
            let ssh = format!("muster ssh --site east {login}@{TILL}");
            let piped = format!("echo input | {ssh} -- 'id -un; pwd; cat; exit 4' 2>&1 || echo $?");
            assert_eq!(
                script(&ana, &piped),
                "root\n/root\ninput\n4",
                "{login} {sudoers}"
            );

            let with_terminal = format!(r#"{ssh} -t -- printf '%s' "it's \$0!" 2>&1"#);
            assert_eq!(
                script(&ana, &with_terminal),
                "it's $0!",
                "{login} {sudoers}"
            );
        }
    }

    ana.write("wrong", "not the password");
    let wrong = ana.run(&format!(
        "ssh --site east fishy@{TILL} --password-file wrong -- true"
    ));
    wrong
        .exits(255)
        .stderr_has("sudo did not accept the password");

    let shell = terminal(&ana, &format!("--site east fishy@{TILL}"));
    shell.until("root@sudo-east-till:~#");
    shell.resize(90, 30);
    eventually("the size passes through sudo", || {
        shell.type_line("stty size");
        shell.rows().contains("30 90")
    });
    shell.type_line("exit");
    let screen = shell.until("exit status 0");
    assert!(
        !screen.contains("m4rker") && !screen.contains("--muster"),
        "{screen}"
    );
}
