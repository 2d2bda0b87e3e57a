//! Numbers, times and commands as text.

use jiff::{SignedDuration, Timestamp};
use muster_messages::value::ClusterName;

/// Writes a number with a comma between thousands.
pub(crate) fn number(value: usize) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// Writes a number with its noun, such as `1 site` or `2,000 sites`.
pub(crate) fn count(value: usize, noun: &str) -> String {
    let ending = if value == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", number(value))
}

/// Writes a length of time in at most two units.
pub(crate) fn duration(length: SignedDuration) -> String {
    let seconds = length.as_secs().max(0);
    let minutes = seconds / 60;
    let hours = minutes / 60;
    match seconds {
        0..60 => format!("{seconds} s"),
        60..3600 => format!("{minutes} min"),
        _ if hours < 10 && minutes % 60 > 0 => format!("{hours} h {} min", minutes % 60),
        _ if hours < 48 => format!("{hours} h"),
        _ => format!("{} days", hours / 24),
    }
}

/// Says how long ago a time was, or how far ahead it is.
pub(super) fn relative(time: Timestamp, now: Timestamp) -> String {
    let age = now.duration_since(time);
    match age.as_secs() {
        -59..60 => "just now".to_owned(),
        60.. => format!("{} ago", duration(age)),
        _ => format!("in {}", duration(age.abs())),
    }
}

pub(super) fn utc(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// Cuts a host's text to `max_chars` characters, so that it can't make a page large.
pub(crate) fn excerpt(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Writes a `muster` command that is safe to paste into a shell.
pub(crate) fn command(arguments: &[&str]) -> String {
    let quoted = shlex::try_join(arguments.iter().copied());
    format!("muster {}", quoted.unwrap_or_default())
}

/// Does the same as [`command`], for one cluster. The user's context may select another.
pub(crate) fn command_in(cluster: Option<&ClusterName>, arguments: &[&str]) -> String {
    let Some(cluster) = cluster.filter(|name| **name != ClusterName::default()) else {
        return command(arguments);
    };
    let end = arguments
        .iter()
        .position(|word| *word == "--")
        .unwrap_or(arguments.len());
    command(
        &[
            &arguments[..end],
            &["--cluster", cluster],
            &arguments[end..],
        ]
        .concat(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_times_are_short_and_readable() {
        assert_eq!(
            [999, 1000, 20_005, 1_000_000].map(number),
            ["999", "1,000", "20,005", "1,000,000"]
        );

        let now = Timestamp::UNIX_EPOCH;
        let from_now = |seconds| relative(now + SignedDuration::from_secs(seconds), now);
        let expected = [
            "just now",
            "1 min ago",
            "1 h 5 min ago",
            "in 30 h",
            "in 3 days",
        ];
        assert_eq!([-59, -60, -3900, 108_060, 259_200].map(from_now), expected);
    }

    #[test]
    fn a_cluster_is_named_before_the_users_own_command() {
        let exec =
            |name: &str| command_in(Some(&name.parse().unwrap()), &["exec", "a", "--", "ls"]);
        assert_eq!(
            ["prod", "default"].map(exec),
            ["muster exec a --cluster prod -- ls", "muster exec a -- ls"]
        );
    }

    #[test]
    fn a_name_in_a_command_stays_one_word() {
        assert_eq!(
            command(&["explain", "j1", "a b; reboot"]),
            "muster explain j1 'a b; reboot'"
        );
    }
}
