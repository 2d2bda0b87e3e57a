//! What a host itself has recorded of the work that was done on it.

use std::collections::BTreeSet;

use crate::support::{Cluster, Host, lab_file};

/// The log is on the host's disk. It fits the one page that it has from the start, so it also grows
/// on a full disk.
pub(super) const LOG: &str = "/var/log/witness";

/// Logs each join, reboot and upgrade of a host.
pub(super) struct Witness {
    pub(super) host: Host,
}

impl Witness {
    /// Starts the log. `pause`, in seconds, makes each join long enough for a fault to land in it.
    pub(super) fn of(host: Host, pause: u32) -> Self {
        host.before_kubeadm_join(&format!(
            "exec 5>>/run/join.lock; /usr/bin/flock -n 5 || echo overlap >>{LOG}; \
             echo start $(date +%s) >>{LOG}
            sleep {pause}; /usr/bin/kubeadm \"$@\" 5>&-; status=$?; echo end $status >>{LOG}; \
              exit $status"
        ));
        // Only an upgrade's script exports `saved`, and it makes this call once, to save the old version.
        host.fake(
            "systemctl",
            &format!(
                "case \"$*\" in
                   '--no-block reboot') echo reboot $(cat /proc/sys/kernel/random/boot_id) >>{LOG} ;;
                   'is-enabled --quiet kubelet') [ -z \"$saved\" ] || echo upgrade >>{LOG} ;;
                 esac"
            ),
        );

        let witness = Self { host };
        witness.clear_log();
        witness
    }

    /// Returns the log. It is read from outside, since the host may be rebooting.
    pub(super) fn log(&self) -> String {
        let log = std::fs::read_to_string(self.log_file()).unwrap();
        log.trim().to_owned()
    }

    pub(super) fn clear_log(&self) {
        std::fs::write(self.log_file(), "\n").unwrap();
    }

    fn log_file(&self) -> String {
        lab_file(&format!("hosts/{}/root{LOG}", self.host.name))
    }

    /// Counts the lines of the log that start with `word`.
    pub(super) fn count(&self, word: &str) -> usize {
        let log = self.log();
        log.lines().filter(|line| line.starts_with(word)).count()
    }

    /// Returns what has run twice on the host since the log was cleared, if anything has.
    pub(super) fn repetition(&self, cluster: &Cluster) -> Option<&'static str> {
        let log = self.log();
        // A request that is repeated before the host is down still makes one reboot.
        let boots = log.lines().filter_map(|line| line.strip_prefix("reboot "));

        if log.contains("overlap") {
            Some("two joins ran at once")
        } else if self.has_joined_again(cluster) {
            Some("a join started after the Node had registered")
        } else if BTreeSet::from_iter(boots).len() > 1 {
            Some("the host was rebooted twice")
        } else if self.count("upgrade") > 1 {
            Some("an upgrade began twice")
        } else if self.count("command") > 1 {
            Some("a command ran twice")
        } else {
            None
        }
    }

    fn has_joined_again(&self, cluster: &Cluster) -> bool {
        let Some(node) = cluster.node(&self.host.name) else {
            return false;
        };
        let created = node["metadata"]["creationTimestamp"].as_str().unwrap();
        let registered = created.parse::<jiff::Timestamp>().unwrap().as_second();

        self.log()
            .lines()
            .filter_map(|line| line.strip_prefix("start ")?.parse::<i64>().ok())
            .any(|start| start > registered)
    }

    /// Lists what Muster has left on the host: partial uploads, files with a token, a held lock,
    /// and an armed rollback.
    pub(super) fn leftovers(&self) -> String {
        self.host.sh(
            "find /var/lib/muster/upload /run/muster -type f 2>/dev/null || true
             find /etc/systemd -name 'muster-rollback*'
             [ ! -e /var/lib/muster/lock ] || flock -n /var/lib/muster/lock true || echo lock",
        )
    }
}
