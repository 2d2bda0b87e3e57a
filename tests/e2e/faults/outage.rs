//! An API server that is starting refuses everyone for a moment, which must not fail a task.

use crate::support::{Cluster, Fleet, Host};

#[test]
fn joins_that_begin_while_the_api_server_restarts_wait_for_it() {
    needs_lab!();
    let cluster = Cluster::own("restarting");
    let fleet = Fleet::start();
    let _cluster_agent = fleet.cluster_agent(&cluster, "prod");
    let _site_agent = fleet.site_agent("prod", "");
    let user = fleet.user();
    let host = Host::new("patient");
    // A dry run would find the real join's files, so the two have different hosts.
    let checked = Host::new("patient-dry");
    let submit = |host: &Host, flags: &str| {
        user.run(&format!("join --detach -o json {flags} {}", host.arg()))
            .exits(0)
            .job()
    };

    cluster.api_server("stop");
    // Many jobs, so that some reach the API server in that moment.
    let jobs: Vec<_> = std::thread::scope(|scope| {
        let starting = scope.spawn(|| cluster.api_server("start"));
        (0..40)
            .take_while(|_| !starting.is_finished())
            .map(|_| submit(&checked, "--dry-run"))
            .collect()
    });
    for job in jobs.iter().chain([&submit(&host, "")]) {
        user.run(&format!("watch {job}")).exits(0);
    }
    cluster.assert_joined(&host);
    cluster.api_server("stop");
}
