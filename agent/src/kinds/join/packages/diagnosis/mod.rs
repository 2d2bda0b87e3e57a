//! Finds the root cause in the output of a failed preparation, or of its simulation.
//!
//! apt and dnf report a broken repository early and carry on. Their last error is often only its
//! symptom, and as often the broken repository has nothing to do with it.

mod download;
mod log;

use muster_messages::failure::{Code, Failure};
use muster_render::Preparation;

use self::download::{Download, mirror_flag};
use self::log::Log;
use crate::host::Limits;

/// How many of the output's last lines are read, so as to reach back to the repositories' errors.
pub(in crate::kinds::join) const OUTPUT_LINES: usize = 400;
pub(super) const INLINE_MIRRORS_FIX: &str =
    "remove registry.mirrors from /etc/containerd/config.toml, or do not use --registry-mirror";

/// Returns why the script exited with `status`. The code is that of the check in a dry run.
pub(in crate::kinds::join) fn diagnose(
    status: u32,
    output: &[String],
    preparation: &Preparation,
) -> Failure {
    let log = Log {
        lines: output.iter().map(|line| line.trim()).collect(),
        preparation,
    };
    if Limits::TIMED_OUT.contains(&status) {
        return failure(
            format!("it timed out at: {}", log.last_line()),
            "run the job again to finish the installation",
        );
    }

    log.own_error()
        .or_else(|| log.full_disk())
        .or_else(|| log.missing_package())
        .or_else(|| log.package_manager_error())
        .unwrap_or_else(|| log.other_error(status))
}

/// Returns the failure for a file that a repository should have, but does not.
pub(super) fn absent_file(url: &str, preparation: &Preparation) -> Failure {
    let download = Download {
        url,
        reason: "404 Not Found",
    };
    failure(download.describe(), download.fix(preparation))
}

fn failure(message: impl Into<String>, fix: impl Into<String>) -> Failure {
    Failure::new(Code::HOST_PACKAGES, message, fix)
}

/// The causes, each of which returns `None` unless the output shows it.
impl Log<'_> {
    /// Explains an error that the script itself has raised.
    fn own_error(&self) -> Option<Failure> {
        let error = self.last_line().strip_prefix("error: ")?;

        if let Some(url) = error.strip_prefix("the signing key has expired for ") {
            let flag = mirror_flag(url).unwrap_or("--package-mirror");
            return Some(failure(
                format!("the signing key of {url} has expired, and no renewed copy was found"),
                format!("set {flag} to a mirror that serves the renewed key"),
            ));
        }
        if let Some(url) = error.strip_prefix("cannot use the repository ") {
            // apt may report the address to which it was redirected.
            let reason = match self.failed_downloads().pop() {
                Some(download) => download.reason,
                None => self.last_starting_with("E: ")?,
            };
            let download = Download { url, reason };
            return Some(failure(download.describe(), download.fix(self.preparation)));
        }
        if error.starts_with("containerd refused") {
            return Some(self.refused_settings(error));
        }
        if error.contains("br_netfilter") {
            return Some(missing_modules(error));
        }
        if error.contains("memory cgroup") {
            let fix = "boot a kernel that supports it, with cgroup_enable=memory on the kernel \
                       command line";
            return Some(failure(error, fix));
        }
        None
    }

    fn refused_settings(&self, error: &str) -> Failure {
        let logged = self.lines.iter().rev().find_map(|line| {
            let quoted = line.split_once(" error=").map(|(_, reason)| reason);
            quoted.or(line.strip_prefix("containerd: "))
        });
        let Some(reason) = logged else {
            let fix = "run `journalctl -u containerd` on the host, and check the files that \
                       /etc/containerd/config.toml imports, because they override it";
            return failure(error, fix);
        };

        let fix = if reason.contains("`mirrors`") {
            INLINE_MIRRORS_FIX
        } else {
            "correct that setting in /etc/containerd/config.toml, or in a file that it imports"
        };
        failure(format!("{error}: {reason}"), fix)
    }

    fn full_disk(&self) -> Option<Failure> {
        let line = self.last_containing(&["No space left on device", "enough free space"])?;
        Some(failure(
            format!("the host's disk is full: {line}"),
            "free some space in /var and /usr, and run the job again",
        ))
    }

    /// Explains why no repository has a package.
    fn missing_package(&self) -> Option<Failure> {
        let package = self.lines.iter().find_map(|line| missing_name(line))?;
        if package.contains("-modules-extra") {
            return Some(missing_modules(&format!(
                "the kernel cannot load overlay and br_netfilter, and no repository has {package}"
            )));
        }

        let flag = match package.as_str() {
            name if name.starts_with("kube") => Some("--package-mirror"),
            "containerd.io" => Some("--containerd-mirror"),
            _ => None,
        };
        let mut broken = self.failed_downloads();
        broken.retain(|download| flag.is_none() || mirror_flag(download.url) == flag);
        broken.dedup_by_key(|download| download.url);

        if let Some(first) = broken.first() {
            let reasons: Vec<_> = broken.iter().take(3).map(Download::describe).collect();
            let message = format!("{}; so {package} is not available", reasons.join("; "));
            return Some(failure(message, first.fix(self.preparation)));
        }
        Some(match flag {
            Some(flag) => failure(
                format!("the repository has no {package} for this host's system and CPU"),
                format!("set {flag} to a mirror that has it"),
            ),
            None => failure(
                format!("none of the host's repositories has {package}"),
                "add the distribution's repositories to the host's package sources",
            ),
        })
    }

    /// Explains the error with which apt or dpkg has stopped.
    fn package_manager_error(&self) -> Option<Failure> {
        let error = self.last_error()?;

        if error.contains("frontend lock") || error.contains("Unable to lock") {
            let holder = self.last_containing(&["held by process"]).unwrap_or(error);
            return Some(failure(
                format!("another program holds the package manager's lock: {holder}"),
                "wait for that program to finish, then run the job again",
            ));
        }
        if error.contains("list of sources could not be read") {
            let detail = self.lines.iter().rev().find(|line| {
                line.starts_with("E: ") && !line.contains("list of sources could not be read")
            })?;
            return Some(failure(
                format!("apt can't read its sources: {}", with_host_paths(detail)),
                "correct or remove that entry, and check that `apt-get update` works on the host",
            ));
        }
        if error.contains("Unable to fetch some archives") {
            let download = self.failed_downloads().pop()?;
            return Some(failure(download.describe(), download.fix(self.preparation)));
        }
        if error.contains("remove is disabled") {
            let heading = (self.lines.iter()).rposition(|line| line.ends_with("be REMOVED:"))?;
            let names = self.lines.get(heading + 1)?;
            return Some(failure(
                format!("apt would have to remove {names}"),
                format!("if they are not needed, run `apt-get remove {names}` on the host"),
            ));
        }
        if error.contains("/usr/bin/dpkg returned an error") {
            return self.failed_package();
        }

        let conflict = self.last_containing(&["Depends: ", "Conflicts: ", "Breaks: "])?;
        Some(failure(
            format!("apt can't satisfy a dependency: {conflict}"),
            "unhold that package if `apt-mark showhold` lists it, or run `apt-get install \
             --fix-broken` on the host",
        ))
    }

    /// Names the package that dpkg failed on, which need not be one of Muster's.
    fn failed_package(&self) -> Option<Failure> {
        // Packages that depend on the failed one are reported after it.
        let (line, reason) = self.pairs().rev().find(|(line, reason)| {
            line.starts_with("dpkg: error processing") && !reason.starts_with("dependency problems")
        })?;
        Some(failure(
            format!("{} {reason}", line.trim_start_matches("dpkg: ")),
            "fix or remove that package, and check that `dpkg --configure -a` works on the host",
        ))
    }

    fn other_error(&self, status: u32) -> Failure {
        if let Some(line) = self.last_containing(&["by exclude filtering", "excluded packages"]) {
            let fix = "remove that package from `exclude` in /etc/dnf/dnf.conf";
            return failure(line, fix);
        }

        // dnf puts its reason on the line after `Error:`.
        let problem = self.last_starting_with("Problem");
        let message = match problem.or(self.last_error()).unwrap_or(self.last_line()) {
            "" => format!("exit status {status}"),
            line => line.to_owned(),
        };
        failure(
            message,
            "fix that error on the host, then run the job again",
        )
    }
}

/// Returns the package that this line of apt's or dnf's calls unavailable.
fn missing_name(line: &str) -> Option<String> {
    let quoted: Vec<&str> = line.split('\'').collect();
    match quoted[..] {
        ["E: Version ", version, " for ", name, " was not found"] => {
            return Some(format!("{name} {}", version.trim_end_matches("-*")));
        }
        ["E: Package ", name, " has no installation candidate"] => return Some(name.to_owned()),
        _ => {}
    }

    let dependency = line
        .strip_suffix(" but it is not installable")
        .and_then(|line| line.split("Depends: ").nth(1)?.split(' ').next());
    line.strip_prefix("E: Unable to locate package ")
        .or(line.strip_prefix("No match for argument: "))
        .or(dependency)
        .map(str::to_owned)
}

fn missing_modules(message: &str) -> Failure {
    Failure::new(
        Code::HOST_KERNEL,
        message,
        "install a kernel that has these modules and reboot (if the kernel was just upgraded, a \
         reboot is enough); if the network add-on needs neither module, add --waive host.kernel",
    )
}

/// Replaces the paths of the script's copies of apt's sources with those of the host's own files.
fn with_host_paths(line: &str) -> String {
    let words = line.split(' ').map(|word| {
        let copy = word.strip_prefix("/var/tmp/muster.");
        match copy.and_then(|path| path.split_once("/sources/")) {
            Some((_, name @ "sources.list")) => format!("/etc/apt/{name}"),
            Some((_, name)) => format!("/etc/apt/sources.list.d/{name}"),
            None => word.to_owned(),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests;
