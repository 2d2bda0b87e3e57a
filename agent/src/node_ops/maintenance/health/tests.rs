use super::*;

/// The host's clock at its boot.
const BOOTED: u64 = 1_800_000_000;

fn state() -> NodeState {
    NodeState {
        name: "till-1".to_owned(),
        is_edge: false,
        uid: "uid".to_owned(),
        machine_id: "machine".to_owned(),
        not_ready: None,
    }
}

fn boot(id: &str) -> BootId {
    BootId::read(&Reply(format!("boot={id}")))
}

fn since_boot(seconds: u64) -> Option<Timestamp> {
    Timestamp::from_second((BOOTED + seconds).try_into().unwrap()).ok()
}

/// Returns a healthy node at `uptime`, whose kubelet started at `start`.
fn seen(start: u64, uptime: u64) -> Observation {
    let mut node = NodeHealth::new(state());
    node.kubelet_version = "v1.34.3".to_owned();
    node.boot_id = "b".to_owned();
    node.lease_renewed = since_boot(start);

    let reply = format!(
        "SubState=running\nExecMainStartTimestampMonotonic={start}000000\nboot=b\n\
         uptime={uptime}.00 7.50\nnow={}",
        BOOTED + uptime
    );
    Observation {
        node: Some(node),
        service: ServiceRun::read(&Reply(reply)),
    }
}

fn with_node(mut seen: Observation, edit: impl FnOnce(&mut NodeHealth)) -> Observation {
    edit(seen.node.as_mut().unwrap());
    seen
}

fn judge(version: Option<&str>, boot_id: Option<&str>) -> Judge {
    let expected = Expectation {
        version: version.map(str::to_owned),
        boot: boot_id.map(boot),
    };
    Judge::new(&state(), "kubelet", &expected)
}

fn first_verdict(mut judge: Judge, edit: impl FnOnce(&mut NodeHealth)) -> Verdict {
    judge.decide(&with_node(seen(100, 101), edit), Duration::ZERO)
}

fn waiting(problem: &str) -> Verdict {
    Verdict::Waiting(problem.to_owned())
}

#[test]
fn the_node_must_report_exactly_the_expected_version() {
    for (expected, reported, is_healthy) in [
        ("v1.34.3", "v1.34.3", true),
        ("v1.34.3", "v1.34.30", false),
        ("v1.23.1", "v1.32.10-kubeedge-v1.23.1", true),
        ("v1.32.10", "v1.32.10-kubeedge-v1.23.1", false),
    ] {
        let verdict = first_verdict(judge(Some(expected), None), |node| {
            node.kubelet_version = reported.to_owned();
        });
        assert_eq!(verdict == Verdict::Healthy, is_healthy, "{reported}");
    }
}

#[test]
fn a_ready_status_from_before_the_reboot_does_not_count() {
    assert_eq!(
        first_verdict(judge(None, Some("b")), |node| node.boot_id = "a".into()),
        waiting("the Node has not reported since the reboot")
    );
    assert_eq!(
        first_verdict(judge(None, Some("b")), |_| {}),
        Verdict::Healthy
    );
}

#[test]
fn another_machine_under_the_name_fails_at_once() {
    let edits: [fn(&mut NodeHealth); 2] = [
        |node| node.state.uid = "other".to_owned(),
        |node| node.state.machine_id = "other".to_owned(),
    ];
    for edit in edits {
        let verdict = first_verdict(judge(None, None), edit);
        assert!(matches!(verdict, Verdict::Failed(_)), "{verdict:?}");
    }
}

#[test]
fn the_lease_must_be_renewed_after_the_restart_even_if_the_clock_has_jumped() {
    let mut judge = judge(None, None);
    let mut verdict_with_lease_at = |time| {
        let seen = with_node(seen(100, 101), |node| node.lease_renewed = since_boot(time));
        judge.decide(&seen, Duration::ZERO)
    };

    let stale = waiting("the kubelet has not renewed its Lease");
    assert_eq!(verdict_with_lease_at(95), stale);
    assert_eq!(verdict_with_lease_at(95), stale);
    assert_eq!(verdict_with_lease_at(40), Verdict::Healthy);
}

/// Returns the second at which the judge gives up on a kubelet that starts every `period` seconds.
fn gives_up_at(mut judge: Judge, period: u64) -> Option<u64> {
    (0..120).find(|&second| {
        let start = 100 + second - second % period;
        let seen = with_node(seen(start, 100 + second), |node| {
            node.state.not_ready = Some("starting".to_owned());
        });
        let verdict = judge.decide(&seen, Duration::from_secs(second));
        matches!(verdict, Verdict::Failed(_))
    })
}

#[test]
fn a_crash_loop_fails_early_except_after_a_boot() {
    assert_eq!(gives_up_at(judge(None, None), 10), Some(40));
    assert_eq!(gives_up_at(judge(None, None), 1000), None);
    assert_eq!(gives_up_at(judge(None, Some("b")), 10), None);
}

#[test]
fn a_restart_or_a_reboot_ends_the_soak_though_the_node_is_still_ready() {
    let healthy = || {
        let mut judge = judge(None, None);
        assert_eq!(
            judge.decide(&seen(100, 101), Duration::ZERO),
            Verdict::Healthy
        );
        judge
    };
    let mut rebooted = seen(100, 110);
    rebooted.service.boot = boot("c");
    let not_ready = with_node(seen(100, 110), |node| {
        node.state.not_ready = Some("no CNI".into())
    });

    for (seen, expected) in [
        (seen(100, 110), None),
        (
            seen(109, 110),
            Some("the kubelet started, and then stopped"),
        ),
        (rebooted, Some("the host rebooted unexpectedly")),
        (
            not_ready,
            Some("the node did not stay healthy: the Node is not Ready: no CNI"),
        ),
    ] {
        assert_eq!(healthy().relapse(&seen).as_deref(), expected);
    }
}
