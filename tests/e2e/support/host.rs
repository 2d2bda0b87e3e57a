//! The lab's hosts.

use std::process::Command;

use super::{eventually, lab, sh};

const ETCD_DATA: &str = "/var/lib/etcd/member/snap/db";

/// A machine with systemd and sshd, which is removed when dropped.
pub(crate) struct Host {
    pub(crate) name: String,
    pub(crate) address: String,
}

impl Host {
    /// Boots a host with containerd, kubeadm and the kubelet.
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            address: lab(&["host", name]),
        }
    }

    /// Boots a host that also has KubeEdge's installation image.
    pub(crate) fn edge(name: &str) -> Self {
        Self {
            name: name.into(),
            address: lab(&["edge-host", name]),
        }
    }

    /// Boots a host with no container runtime and no Kubernetes.
    pub(crate) fn bare(name: &str) -> Self {
        Self::with_flags(name, &["--bare"])
    }

    /// Boots a host with these flags of `lab host`.
    pub(crate) fn with_flags(name: &str, flags: &[&str]) -> Self {
        Self {
            name: name.into(),
            address: lab(&[&["host", name], flags].concat()),
        }
    }

    /// Boots a host that runs only sshd.
    pub(crate) fn light(name: &str) -> Self {
        Self::with_flags(name, &["--light"])
    }

    /// Returns the host as an argument of `muster join`.
    pub(crate) fn arg(&self) -> String {
        format!("{}=root@{}", self.name, self.address)
    }

    /// Runs a bash script as root. It does not go through sshd, and so counts as no login.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        lab(&["on", &self.name, "bash", "-euc", script])
    }

    /// Returns whether the host has finished booting.
    pub(crate) fn is_up(&self) -> bool {
        let mut command = Command::new("lab");
        command.args(["on", &self.name, "systemctl", "is-active", "lab-ready"]);
        command.output().unwrap().status.success()
    }

    /// Returns whether a file exists.
    pub(crate) fn has(&self, path: &str) -> bool {
        self.sh(&format!("if [ -e {path} ]; then echo yes; fi")) == "yes"
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        lab(&[
            "on",
            &self.name,
            "sh",
            "-c",
            r#"mkdir -p "$(dirname "$0")" && printf '%s\n' "$1" >"$0""#,
            path,
            content,
        ]);
    }

    /// Creates a file under the name that an upload of the local `file` has on a host.
    pub(crate) fn leave_upload_behind(&self, file: &str) {
        let sha256 = sh(&format!("sha256sum {file} | cut -d ' ' -f 1"));
        self.write(&format!("/var/lib/muster/upload/{sha256}"), "left behind");
    }

    /// Wraps a program so that `script` runs first. It simulates what a lab host can't be, such as
    /// another CPU or a machine with its own clock.
    pub(crate) fn fake(&self, program: &str, script: &str) {
        let path = format!("/usr/local/bin/{program}");
        self.write(
            &path,
            &format!("#!/bin/sh\n{script}\nexec /usr/bin/{program} \"$@\""),
        );
        self.sh(&format!("chmod +x {path}"));
    }

    /// Wraps kubeadm so that `script` runs before each `kubeadm join`. The wrapper also logs every
    /// join and reset for [`Host::kubeadm_runs`].
    pub(crate) fn before_kubeadm_join(&self, script: &str) {
        let wrapper = format!(
            "#!/bin/bash\ncase $1 in join | reset) echo \"$*\" >>/var/log/kubeadm-runs ;; esac\n\
             if [ \"$1\" = join ]; then\n{script}\nfi\nexec /usr/bin/kubeadm \"$@\""
        );
        self.write("/usr/local/bin/kubeadm", &wrapper);
        self.sh("chmod +x /usr/local/bin/kubeadm");
    }

    /// Makes `kubeadm join` stop at its start until [`Host::release_join`].
    pub(crate) fn hold_join(&self) {
        self.before_kubeadm_join("until [ -e /run/go-on ]; do sleep 0.1; done");
    }

    /// Waits until the wrapped kubeadm has started.
    pub(crate) fn wait_for_join(&self) {
        eventually("the join starts", || self.has("/var/log/kubeadm-runs"));
    }

    /// Lets a held `kubeadm join` continue.
    pub(crate) fn release_join(&self) {
        self.sh("touch /run/go-on");
    }

    /// Gives the host the data directory of an etcd that kubeadm did not set up.
    pub(crate) fn add_etcd_data(&self) {
        self.write(ETCD_DATA, "precious");
    }

    #[track_caller]
    pub(crate) fn assert_etcd_data_is_kept(&self) {
        assert_eq!(self.sh(&format!("cat {ETCD_DATA}")), "precious");
    }

    /// Returns `join` or `reset` for each run of the wrapped kubeadm, separated by spaces.
    pub(crate) fn kubeadm_runs(&self) -> String {
        self.sh("cut -d' ' -f1 /var/log/kubeadm-runs | xargs")
    }

    /// Returns a text that changes if a file of the join or of Muster is touched, or if the
    /// kubelet or edgecore restarts.
    pub(crate) fn fingerprint(&self) -> String {
        self.sh(
            "find /etc/kubernetes /etc/kubeedge /usr/local/bin /var/lib/muster \
               -printf '%p %s %C@\\n' 2>/dev/null | sort
             systemctl show kubelet edgecore -p MainPID",
        )
    }

    /// Returns the fingerprint of the host's Ed25519 key, as `ssh-keygen -l` prints it.
    pub(crate) fn key_fingerprint(&self) -> String {
        self.sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key | cut -d' ' -f2")
    }

    /// Returns the host's IPv6 address.
    pub(crate) fn ipv6_address(&self) -> String {
        self.address.replace("10.77.0.", "fd77::")
    }

    /// Counts the SSH logins since the host booted.
    pub(crate) fn logins(&self) -> usize {
        self.sh("journalctl --sync; journalctl -t sshd -t sshd-session -o cat")
            .matches("Accepted ")
            .count()
    }

    /// Cuts the power, and waits until the host has booted again.
    pub(crate) fn reboot(&self) {
        lab(&["reboot", &self.name]);
    }

    /// Returns the id that changes with each boot.
    pub(crate) fn boot_id(&self) -> String {
        self.sh("cat /proc/sys/kernel/random/boot_id")
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = Command::new("lab").args(["drop", &self.name]).output();
    }
}
