//! Values that end up in user-data, or in the preparation of a host.

use std::net::IpAddr;

use super::checked_text;
use super::rule::{Checked, accept_if, is_made_of, is_word};

checked_text!(
    /// A user's SSH public key, as one line of authorized_keys.
    SshKey, "an SSH public key", ssh_key
);

fn ssh_key(text: &str) -> Checked {
    if text.contains("PRIVATE KEY") {
        return Err("this is a private key; use its .pub file");
    }
    // A key starts with the length of its algorithm's name, whose zeros are AAAA in base64.
    let has_key = text.split_whitespace().any(|word| word.starts_with("AAAA"));
    let is_valid = has_key && !text.contains(char::is_control);
    accept_if(
        is_valid,
        text,
        "expected one line, such as ssh-ed25519 AAAA…",
    )
}

checked_text!(
    /// A command for `sh`.
    ShellCommand, "a command", shell_command
);

fn shell_command(text: &str) -> Checked {
    let is_valid = !text.is_empty() && !text.contains('\0');
    accept_if(
        is_valid,
        text,
        "expected a shell command that is not empty and has no NUL character",
    )
}

checked_text!(
    /// A file's permissions, as four octal digits.
    FileMode, "a file mode", file_mode, ["string", "integer"]
);

fn file_mode(text: &str) -> Checked {
    match u16::from_str_radix(text.trim_start_matches("0o"), 8) {
        Ok(mode @ ..=0o7777) if text.len() >= 3 => Ok(format!("{mode:04o}")),
        _ => Err("expected an octal number, such as 0644"),
    }
}

checked_text!(
    /// An IP address with its prefix length, such as `192.168.1.21/24`.
    Cidr, "an address with a prefix length", cidr
);

fn cidr(text: &str) -> Checked {
    const FIX: &str = "use CIDR notation, such as 192.168.1.21/24";

    let (ip, length) = text.split_once('/').ok_or(FIX)?;
    let ip: IpAddr = ip.parse().map_err(|_| FIX)?;
    let length: u8 = length.parse().map_err(|_| FIX)?;
    let max_length = if ip.is_ipv4() { 32 } else { 128 };
    accept_if(length <= max_length, &format!("{ip}/{length}"), FIX)
}

checked_text!(
    /// The name of a network interface.
    Interface, "a network interface name", interface
);

fn interface(text: &str) -> Checked {
    accept_if(
        is_word(text, "-_.", 15),
        text,
        "expected a name such as eth0",
    )
}

checked_text!(
    /// A reference to a container image.
    Image, "an image", image
);

fn image(text: &str) -> Checked {
    let fix = "expected a name such as registry.example.com/pause:3.10";
    accept_if(is_word(text, "-_.:/@", 500), text, fix)
}

checked_text!(
    /// The host of a container registry, with an optional port.
    Registry, "a registry", registry
);

fn registry(text: &str) -> Checked {
    accept_if(
        is_word(text, "-.:", 255),
        text,
        "expected a host such as docker.io",
    )
}

checked_text!(
    /// A host, a domain or an address range that is reached without the proxy.
    ProxyException, "an entry for no_proxy", proxy_exception
);

fn proxy_exception(text: &str) -> Checked {
    let fix = "expected a host, a .domain or a CIDR range";
    accept_if(is_made_of(text, "-_.:/*", 255), text, fix)
}

checked_text!(
    /// A version of Kubernetes or OpenShift, without its `v` or any suffix.
    Release, "a version", release
);

fn release(text: &str) -> Checked {
    match semver::Version::parse(text.trim_start_matches('v')) {
        Ok(version) => Ok(format!(
            "{}.{}.{}",
            version.major, version.minor, version.patch
        )),
        Err(_) => Err("use all three numbers, such as v4.1.7"),
    }
}
