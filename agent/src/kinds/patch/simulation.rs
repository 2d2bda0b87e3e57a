//! Reads what apt or dnf says that it would do.

use std::collections::HashMap;

use muster_messages::job::PackageChange;

use super::packages::change;

/// The outcome of an upgrade that has not run.
#[derive(Default)]
pub(super) struct Simulation {
    pub(super) changes: Vec<PackageChange>,
    /// The packages that have an update which would not be installed.
    pub(super) kept_back: Vec<String>,
}

impl Simulation {
    /// Reads the output of `apt-get --simulate`.
    pub(super) fn of_apt<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let mut simulation = Self::default();
        let mut heading = "";

        for line in lines {
            if !line.starts_with(' ') {
                heading = line;
                simulation.changes.extend(apt_change(line));
            } else if heading.ends_with("have been kept back:") {
                let names = line.split_whitespace().map(str::to_owned);
                simulation.kept_back.extend(names);
            }
        }
        simulation
    }

    /// Reads dnf's table of a transaction. `installed` has a line `NAME.ARCH VERSION` for each
    /// package, because the table of dnf 4 lacks the old versions.
    pub(super) fn of_dnf<'a>(
        lines: impl Iterator<Item = &'a str>,
        installed: impl Iterator<Item = &'a str>,
    ) -> Self {
        let installed: HashMap<_, _> = installed.filter_map(|line| line.split_once(' ')).collect();
        let mut simulation = Self::default();

        for (heading, row) in dnf_rows(lines) {
            let [name, architecture, version, ..] = row[..] else {
                continue;
            };
            let name = format!("{name}.{architecture}");
            let version = Some(version.strip_prefix("0:").unwrap_or(version));
            let old = installed.get(name.as_str()).copied();

            let (from, to) = match heading.trim_end_matches(':').split(' ').next() {
                Some("Upgrading" | "Downgrading") => (old, version),
                Some("Installing") => (None, version),
                Some("Removing") => (version, None),
                Some("Skipping") => {
                    simulation.kept_back.extend(old.map(|_| name));
                    continue;
                }
                _ => continue,
            };
            simulation.changes.push(change(&name, from, to));
        }
        simulation
    }
}

/// Reads a line such as `Inst bash [5.2-1] (5.2-2 Debian:12/stable [amd64])`.
fn apt_change(line: &str) -> Option<PackageChange> {
    let (name, rest) = line.strip_prefix("Inst ")?.split_once(' ')?;
    let (old, new) = rest.split_once('(')?;

    let from = old
        .trim()
        .strip_prefix('[')
        .and_then(|old| old.strip_suffix(']'));
    Some(change(name, from, new.split([' ', ')']).next()))
}

/// Returns the words of each row of dnf's table, with the heading above it.
///
/// A row starts with one space. If it is too long, it continues on lines that start with more.
fn dnf_rows<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<(&'a str, Vec<&'a str>)> {
    let mut rows: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut heading = "";

    for line in lines {
        if line.starts_with("  ") {
            if let Some((_, row)) = rows.last_mut() {
                row.extend(line.split_whitespace());
            }
        } else if line.starts_with(' ') {
            rows.push((heading, line.split_whitespace().collect()));
        } else if !line.starts_with('(') {
            // A line in parentheses is a hint below a heading.
            heading = line;
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::super::packages::step;
    use super::*;

    fn steps(simulation: &Simulation) -> Vec<String> {
        simulation.changes.iter().map(step).collect()
    }

    #[test]
    fn apt_names_updates_new_packages_and_what_it_keeps_back() {
        let output = "\
The following packages have been kept back:
  till-app till-data
  vim
The following packages will be upgraded:
  libc6:i386
Inst libc6:i386 [2.36-9] (2.36-9+deb12u1 Debian:12.1/stable [i386]) [libc6:amd64 ]
Inst linux-image-6.1.0-11 (6.1.38-4 Debian-Security:12/stable-security [amd64])
Inst truncated";

        let simulation = Simulation::of_apt(output.lines());

        assert_eq!(
            steps(&simulation),
            [
                "update libc6:i386 from 2.36-9 to 2.36-9+deb12u1",
                "install linux-image-6.1.0-11 6.1.38-4"
            ]
        );
        assert_eq!(simulation.kept_back, ["till-app", "till-data", "vim"]);
    }

    #[test]
    fn the_tables_of_dnf_4_and_5_give_the_same_changes() {
        let installed = "a-package-with-a-long-name.noarch 1-1\ntill.x86_64 1-1\nkernel.x86_64 5-1";
        let version_4 = "\
 Package      Architecture  Version   Repository  Size
========================================================
Installing:
 kernel       x86_64        7-1       baseos      5 M
Upgrading:
 a-package-with-a-long-name
              noarch        1:2-1     baseos      6.1 k
Removing:
 kernel       x86_64        5-1       @baseos     0
Skipping packages with broken dependencies:
 till         x86_64        2-1       shop        9 k

Transaction Summary
Operation aborted.";
        let version_5 = "\
Package                                Arch   Version Repository     Size
Installing:
 kernel                                x86_64 0:7-1   updates    5.0 MiB
Upgrading:
 a-package-with-a-long-name            noarch 1:2-1   updates    6.1 KiB
   replacing a-package-with-a-long-name noarch 1-1     fedora     6.0 KiB
Removing:
 kernel                                x86_64 5-1     fedora     0.0   B
Skipping packages with conflicts:
 till                                  x86_64 2-1     shop       9.0 KiB

Transaction Summary:
 Installing:         1 package
Operation aborted by the user.";

        for output in [version_4, version_5] {
            let simulation = Simulation::of_dnf(output.lines(), installed.lines());

            assert_eq!(
                steps(&simulation),
                [
                    "install kernel.x86_64 7-1",
                    "update a-package-with-a-long-name.noarch from 1-1 to 1:2-1",
                    "remove kernel.x86_64 5-1",
                ]
            );
            assert_eq!(simulation.kept_back, ["till.x86_64"]);
        }
    }
}
