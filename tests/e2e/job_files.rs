//! Commands that need no service.

use crate::support::{Muster, assert_has, output_of};

/// A job with a problem on almost every line.
pub(crate) const BAD_JOB: &str = "\
apiVersion: muster/v1
kind: Join
method: ansible
timeout: 90
hosts:
  - name: till-1
    adress: 192.0.2.1
  - name: till-2
    address: 192.0.2.2
    labels: {ring: 'a b'}
  - {name: till-2, address: 192.0.2.3, port: 70000}
";

/// The line and field of each problem in [`BAD_JOB`].
pub(crate) const BAD_JOB_PROBLEMS: [&str; 7] = [
    "line 3: method:",
    "line 4: timeout:",
    "line 6: hosts[0].address:",
    "line 7: hosts[0].adress:",
    "line 10: hosts[1].labels.ring:",
    "line 11: hosts[2].port:",
    "line 11: hosts[2].name:",
];

#[test]
fn a_bad_job_gets_every_problem_and_nothing_is_stored() {
    let muster = Muster::new();
    muster.write("job.yaml", BAD_JOB);
    for command in ["validate", "submit"] {
        let run = muster.run(&format!("{command} -f job.yaml")).exits(2);
        for problem in BAD_JOB_PROBLEMS {
            run.stderr_has(&format!("job.yaml: {problem}"));
        }
        assert_eq!(run.stdout, "");
    }
    assert!(!muster.home.path().join("state").exists());
}

#[test]
fn completions_load_in_bash_and_know_the_flags() {
    let script = "source <(muster completions bash); COMP_WORDS=(muster join --kea); COMP_CWORD=2; \
         _muster muster --kea join; echo ${COMPREPLY[@]}";
    assert_has(
        &output_of(&mut Muster::new().shell(script)),
        "--keadm-version",
    );
}
