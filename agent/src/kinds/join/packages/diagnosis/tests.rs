use muster_render::Software;

use super::*;

/// The report of a repository that has nothing to do with the failure.
const UNRELATED: &str = "Err:3 http://vendor.test/apt stable Release\n  404  Not Found\n\
                         E: The repository 'http://vendor.test/apt' has no Release file.\n";

fn diagnosed(status: u32, output: &str) -> Failure {
    let preparation = Preparation {
        software: Software::Kubelet("1.34.3".to_owned()),
        install: true,
        has_containerd: true,
        uses_cgroupfs: false,
        proxy: None,
        no_proxy: Vec::new(),
        registry_mirrors: [].into(),
        package_mirror: None,
        containerd_mirror: None,
        pause_image: None,
    };
    let lines: Vec<_> = output.lines().map(str::to_owned).collect();
    diagnose(status, &lines, &preparation)
}

#[test]
fn a_broken_repository_is_not_blamed_for_another_failure() {
    let cases = [
        (
            "E: Version '1.34.3-*' for 'kubelet' was not found",
            "has no kubelet 1.34.3",
            "--package-mirror",
        ),
        (
            "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 7 (apt)\n\
             E: Unable to acquire the dpkg frontend lock (/var/lib/dpkg/lock-frontend)",
            "process 7 (apt)",
            "wait for that program",
        ),
        (
            "dpkg: error processing package shop (--configure):\n script returned 1\n\
             dpkg: error processing package till (--configure):\n dependency problems\n\
             E: Sub-process /usr/bin/dpkg returned an error code (1)",
            "package shop (--configure): script returned 1",
            "dpkg --configure -a",
        ),
        (
            "The following packages will be REMOVED:\n  podman runc\n\
             E: Packages need to be removed but remove is disabled.",
            "remove podman runc",
            "`apt-get remove podman runc`",
        ),
        (
            " failed to write (No space left on device)\n\
             E: Sub-process /usr/bin/dpkg returned an error code (1)",
            "disk is full",
            "free some space",
        ),
        (
            "  - Curl error (6): Couldn't resolve host name for https://k/core:/stable:/v1 []\n\
             No match for argument: kubelet-1.34.3\nError: Unable to find a match",
            "resolve host name; so kubelet-1.34.3 is not available",
            "--proxy",
        ),
        (
            "No match for argument: kernel-modules-extra-6.12.0-55.el10.x86_64",
            "br_netfilter",
            "--waive host.kernel",
        ),
    ];
    for (output, cause, fix) in cases {
        let failure = diagnosed(100, &format!("{UNRELATED}{output}"));
        assert!(failure.message.contains(cause), "{failure:?}");
        assert!(failure.fix.contains(fix), "{failure:?}");
        assert!(!failure.message.contains("vendor.test"), "{failure:?}");
    }
}

#[test]
fn a_script_that_was_stopped_or_silent_is_still_explained() {
    let stopped = diagnosed(124, "Get:1 http://slow.test kubelet\n");
    assert!(stopped.message.contains("timed out at: Get:1"));
    assert_eq!(diagnosed(3, "").message, "exit status 3");
}
