//! Values that end up in user-data, or in the preparation of a host.

use std::net::IpAddr;

use super::{checked_text, is_made_of, is_word, keep_if};

checked_text!(
    /// A line of authorized_keys.
    SshKey, "an SSH public key",
    |text| {
        if text.contains("PRIVATE KEY") {
            return Err("this is a private key; give its .pub file");
        }
        let has_key = text.split_whitespace().any(|word| word.starts_with("AAAA"));
        keep_if(has_key && !text.contains(char::is_control), text, "give one line, as in ssh-ed25519 AAAA…")
    }
);

checked_text!(
    /// A command for `sh`.
    ShellCommand, "a command",
    |text| keep_if(!text.is_empty() && !text.contains('\0'), text, "give a line for sh, with no NUL")
);

checked_text!(
    /// A file's mode.
    FileMode, "a file mode",
    |text| match u16::from_str_radix(text.trim_start_matches("0o"), 8) {
        Ok(mode @ ..=0o7777) if text.len() >= 3 => Ok(format!("{mode:04o}")),
        _ => Err("write it in octal, as in 0644"),
    },
    ["string", "integer"]
);

checked_text!(
    /// An IP address with its prefix length.
    Cidr, "an address with a prefix length",
    |text| match text.split_once('/').map(|(ip, length)| (ip.parse::<IpAddr>(), length.parse::<u8>())) {
        Some((Ok(ip), Ok(length))) if length <= if ip.is_ipv4() { 32 } else { 128 } => Ok(format!("{ip}/{length}")),
        _ => Err("write it as in 192.168.1.21/24"),
    }
);

checked_text!(
    /// A network interface.
    Interface, "an interface's name",
    |text| keep_if(is_word(text, "-_.", 15), text, "write it as in eth0")
);

checked_text!(
    /// A container image.
    Image, "an image",
    |text| keep_if(is_word(text, "-_.:/@", 500), text, "write it as in registry.example.com/pause:3.10")
);

checked_text!(
    /// A container registry's host.
    Registry, "a registry",
    |text| keep_if(is_word(text, "-.:", 255), text, "write it as in docker.io")
);

checked_text!(
    /// A host, a domain or a range that is reached without the proxy.
    ProxyException, "an entry for no_proxy",
    |text| keep_if(is_made_of(text, "-_.:/*", 255), text, "give a host, a .domain or a range")
);

checked_text!(
    /// A release of Kubernetes or OpenShift, without its `v` or any suffix.
    Release, "a version",
    |text| match semver::Version::parse(text.trim_start_matches('v')) {
        Ok(version) => Ok(format!("{}.{}.{}", version.major, version.minor, version.patch)),
        Err(_) => Err("give all three numbers, as in v4.1.7"),
    }
);
