//! Upgrades that go wrong, and hosts that undo them.

use rustix::process::Signal;

use super::fixtures::Install::{self, Binaries, Packages};
use super::fixtures::{
    CRASH_MESSAGE, OLD_MINOR, OLD_PATCH, OpenMirror, Shop, TARGET, flags_for, kubelet_version,
};
use super::upgrade::{assert_runs, leftovers, packages};
use crate::support::{Host, Process, assert_has, eventually, report};

/// Runs ahead of a program. It logs each step of an upgrade's scripts, which export `saved`, and
/// holds the first step whose number and words match the pattern in `/root/stop-at`.
///
/// A call that only reads, or only touches a temporary file, is not a step.
const BREAKPOINT: &str = r#"case "${0##*/} $*" in
  'rm -f '* | 'cp '*.muster-old | 'cp '*partial | 'mv '*partial\ /var/* | *--get-* | *is-enabled*) is_nested=yes ;;
esac
if [ -n "$saved" ] && [ -z "$is_nested" ]; then
  export is_nested=yes
  call="$(($(wc -l </root/calls) + 1)) ${0##*/} $*"
  echo "$call" >>/root/calls
  read -r pattern </root/stop-at
  case $call in $pattern)
    echo never >/root/stop-at
    echo "$call" >/run/stopped
    while [ -e /run/stopped ]; do sleep 0.1; done
  esac
fi"#;

/// A node whose upgrade can be stopped at any step.
struct Subject<'a> {
    shop: &'a Shop,
    mirror: OpenMirror,
    host: Host,
    version: &'static str,
    /// What [`Self::software`] returned before any upgrade.
    original: String,
}

impl<'a> Subject<'a> {
    fn join(shop: &'a Shop, name: &str, version: &'static str, install: Install) -> Self {
        let host = shop.join(&[(name, version, install)]).remove(0);
        for program in ["cp", "dpkg", "ln", "mv", "rm", "systemctl"] {
            host.fake(program, BREAKPOINT);
        }

        let subject = Self {
            shop,
            mirror: OpenMirror::start(),
            original: Self::software(&host),
            host,
            version,
        };
        subject.stop_at("never");
        subject
    }

    /// Describes all that a rollback must restore.
    fn software(host: &Host) -> String {
        host.sh(
            "find /usr/bin/kube* /var/lib/kubelet/*.{yaml,env} /etc/apt/sources.list* -type f |
               sort | xargs cksum
             dpkg-query -W -f '${db:Status-Abbrev}${Package} ${Version}\\n' | grep kube || true
             /usr/bin/systemctl is-enabled kubelet",
        )
    }

    fn stop_at(&self, pattern: &str) {
        self.host.sh(": >/root/calls");
        self.host.write("/root/stop-at", pattern);
    }

    fn upgrade(&self, flags: &str) -> Process {
        let name = &self.host.name;
        let sources = flags_for(&self.mirror.url);
        self.shop.start(&format!(
            "upgrade {name} --yes -o json --to {TARGET} {sources} {flags}"
        ))
    }

    /// Waits for the breakpoint, and returns its call. Returns `None` if the job ends first.
    fn wait_for_stop(&self, job: &mut Process) -> Option<String> {
        let mut call = String::new();
        eventually("the upgrade reaches the step", || {
            call = self.host.sh("cat /run/stopped 2>/dev/null || true");
            !call.is_empty() || job.has_exited()
        });
        (!call.is_empty()).then_some(call)
    }

    fn go_on(&self) {
        self.host.sh("rm /run/stopped");
    }

    fn has_rollback(&self) -> bool {
        self.host
            .has("/etc/systemd/system/multi-user.target.wants/muster-rollback.service")
    }

    #[track_caller]
    fn assert_is_as_before(&self) {
        assert_runs(&self.shop.cluster, &self.host, self.version);
        assert_eq!(Self::software(&self.host), self.original);
        eventually("the host has cleaned up", || {
            leftovers(&self.host).is_empty()
        });
    }

    /// Cuts the power at a step of an upgrade whose check fails, or of the rollback that follows.
    ///
    /// The site's agent is frozen until the Node is back. Returns whether there is such a step.
    fn cut_power_at(&self, pattern: &str) -> bool {
        self.stop_at(pattern);
        let mut job = self.upgrade("--soak 0 --check false");
        let call = self.wait_for_stop(&mut job);

        if let Some(call) = &call {
            report(&format!(
                "{}: cutting the power at step {call}",
                self.host.name
            ));
            let agent = self.shop.site.agent.as_ref().unwrap();
            agent.send(Signal::STOP);
            self.host.reboot();
            self.wait_until_back_by_itself();
            agent.send(Signal::CONT);
        }

        let run = job.wait().exits(1);
        let message = run.json()["tasks"][0]["failure"]["message"].to_string();
        assert!(
            message.ends_with(&format!(" on {}\"", self.version)),
            "{}",
            run.text()
        );
        self.assert_is_as_before();
        call.is_some()
    }

    fn wait_until_back_by_itself(&self) {
        let cluster = &self.shop.cluster;
        let boot = self.host.boot_id();

        eventually("the host has rolled back", || !self.has_rollback());
        eventually("the Node is Ready on its old version", || {
            let node = cluster.node(&self.host.name).unwrap();
            let reported = &node["status"]["nodeInfo"];
            reported["bootID"] == boot
                && reported["kubeletVersion"] == self.version
                && cluster.is_ready(&self.host.name)
        });
        assert_eq!(Self::software(&self.host), self.original);
    }
}

#[test]
fn a_crashing_kubelet_is_rolled_back_and_stops_the_rollout_at_the_canary() {
    needs_deployment!();
    let mut shop = Shop::open("canaries");
    let canary = Subject::join(&shop, "crashing-canary", OLD_MINOR, Packages);
    let spared = shop.join(&[("spared", OLD_PATCH, Binaries)]).remove(0);
    // It downloads the new version, and must not install it.
    let spared_state = || {
        let process = spared.sh("systemctl show kubelet -p InvocationID");
        (Subject::software(&spared), process)
    };
    let untouched = spared_state();

    let sources = flags_for(&format!("{}/crashing", canary.mirror.url));
    let run = shop.run(&format!(
        "upgrade crashing-canary spared --yes -o json --canary 1 --to {TARGET} {sources}"
    ));
    let job = run.job();
    let failure = run.fails_with("upgrade.rolled_back");
    assert_has(
        &failure,
        &format!("{CRASH_MESSAGE}; the node is back on {OLD_MINOR}"),
    );
    canary.assert_is_as_before();
    assert_eq!(spared_state(), untouched);
    shop.run(&format!("cancel {job}"));

    // A canceled job whose agent dies leaves the rollback armed, and no other job may start meanwhile.
    let running = canary.upgrade("--soak 1h");
    eventually("the new kubelet runs", || {
        kubelet_version(&shop.cluster, "crashing-canary") == TARGET
    });
    assert_eq!(packages(&canary.host), "hi 1.34.3-1.1 hi 1.34.3-1.1");
    let newest = shop.run("jobs latest -o json").job();
    shop.run(&format!("cancel {newest}"));
    let Subject {
        mirror,
        host,
        version,
        original,
        ..
    } = canary;
    shop.site.start_agent("");
    let canary = Subject {
        shop: &shop,
        mirror,
        host,
        version,
        original,
    };
    running.wait();

    let failure = shop
        .run("reboot crashing-canary --yes -o json")
        .fails_with("upgrade.in_progress");
    canary.host.sh(failure.split('`').nth(1).unwrap());
    canary.wait_until_back_by_itself();

    canary.upgrade("--soak 0").wait().exits(0);
    assert_runs(&shop.cluster, &canary.host, TARGET);
}

#[test]
fn a_host_whose_site_is_cut_off_rolls_back_by_itself() {
    needs_deployment!();
    let shop = Shop::open("islands");
    let subject = Subject::join(&shop, "island", OLD_PATCH, Binaries);
    let host = &subject.host;

    subject.stop_at("* systemctl restart kubelet");
    let mut job = subject.upgrade("--soak 0 --ready-timeout 45s");
    subject.wait_for_stop(&mut job).unwrap();
    shop.link("down");
    subject.go_on();
    assert_has(&host.sh("/usr/bin/kubelet --version"), TARGET);

    eventually("the host has rolled back", || {
        // Configuration management does this often, and it must not put off the deadline.
        host.sh("systemctl daemon-reload; sleep 5");
        !subject.has_rollback()
    });
    assert_eq!(Subject::software(host), subject.original);

    shop.link("up");
    let failure = job.wait().fails_with("upgrade.rolled_back");
    assert_has(
        &failure,
        &format!("not confirmed in time; the node is back on {OLD_PATCH}"),
    );
    subject.assert_is_as_before();
    assert_eq!(host.sh("grep -c 'restart kubelet' /root/calls"), "1");
}

#[test]
#[ignore = "slow"]
fn a_host_that_loses_power_rolls_back_and_an_agent_that_dies_does_not_upgrade_twice() {
    needs_deployment!();
    let mut shop = Shop::open("blackouts");
    let subject = Subject::join(&shop, "blackout", OLD_MINOR, Packages);

    // These are in the save, between the two programs' installations, and in the restore.
    for step in [
        "* cp -a *kubeadm-flags.env",
        "* dpkg *kubelet*",
        "* mv -fT *config.yaml",
    ] {
        assert!(subject.cut_power_at(step), "{step}");
    }

    subject.stop_at("* systemctl restart kubelet");
    let mut job = subject.upgrade("--soak 0");
    subject.wait_for_stop(&mut job).unwrap();
    let host = subject.host;
    shop.site.start_agent("");
    host.sh("rm /run/stopped");

    job.wait().exits(0);
    assert_runs(&shop.cluster, &host, TARGET);
    assert_eq!(host.sh("grep -c 'restart kubelet' /root/calls"), "1");
    assert_eq!(leftovers(&host), "");
}

fn cut_power_at_every_step(name: &str, install: Install) {
    let shop = Shop::open(name);
    let subject = Subject::join(&shop, &format!("{name}-node"), OLD_MINOR, install);

    let steps = (1..).take_while(|step| subject.cut_power_at(&format!("{step} *")));
    let steps = steps.count();
    assert!(steps > 20, "there were only {steps} steps");
}

#[test]
#[ignore = "it reboots a host dozens of times"]
fn a_host_with_packages_survives_a_power_cut_at_every_step() {
    needs_deployment!();
    cut_power_at_every_step("cut-debs", Packages);
}

#[test]
#[ignore = "it reboots a host dozens of times"]
fn a_host_with_binaries_survives_a_power_cut_at_every_step() {
    needs_deployment!();
    cut_power_at_every_step("cut-bins", Binaries);
}
