//! Values that end up in a join command.

use super::{checked_text, is_made_of, is_word, keep_if};

checked_text!(
    /// A KubeEdge release, v1.10.0 or later.
    KeadmVersion, "a KubeEdge version",
    |text| match semver::Version::parse(text.strip_prefix(['v', 'V']).unwrap_or(text)) {
        Ok(version) if version.major == 1 && version.minor >= 10 => Ok(format!("v{version}")),
        Ok(_) => Err("Muster joins with v1.10.0 and later releases of KubeEdge 1"),
        Err(_) => Err("give all three numbers, as in v1.23.1"),
    }
);

impl KeadmVersion {
    /// The second number, by which keadm's sub-commands and flags change.
    pub fn minor(&self) -> u32 {
        self.split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok())
            .unwrap_or_default()
    }
}

fn is_plain_path(text: &str) -> bool {
    text.starts_with('/')
        && is_made_of(text, "/-_.@+", 1024)
        && !text.split('/').any(|part| part == "..")
}

checked_text!(
    /// An absolute path on a host.
    HostPath, "a path on the host",
    |text| {
        let path = text.trim_end_matches('/');
        keep_if(is_plain_path(path), path, "give an absolute path of letters, digits, '-', '_' and '.'")
    }
);

checked_text!(
    /// A container runtime's CRI socket.
    RuntimeEndpoint, "a runtime endpoint",
    |text| match text.strip_prefix("unix://").unwrap_or(text) {
        path if is_plain_path(path) => Ok(format!("unix://{path}")),
        _ => Err("give a socket, as in unix:///run/containerd/containerd.sock"),
    }
);

checked_text!(
    /// The registry and path that hold KubeEdge's images.
    ImageRepository, "an image repository",
    |text| {
        let repository = text.trim_end_matches('/');
        let accepted = is_word(repository, "-_.:/", 255) && !repository.contains("//");
        keep_if(accepted, repository, "write it as in registry.example.com:5000/kubeedge")
    }
);

checked_text!(
    /// A path into edgecore.yaml.
    SettingKey, "a path into edgecore.yaml",
    |text| keep_if(is_made_of(text, ".[]-_/", 255), text, "write it as in modules.edgeStream.enable")
);

checked_text!(
    /// A value for edgecore.yaml.
    SettingValue, "a value that keadm's --set passes on whole",
    |text| {
        // keadm drops spaces and whole items that hold '=', and splits at commas outside braces.
        const PLAIN: &str = "-_.:/@+%";
        let accepted = match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(list) => list.split(',').all(|item| is_made_of(item, PLAIN, 1024)),
            None => text.is_empty() || is_made_of(text, PLAIN, 1024),
        };
        keep_if(accepted, text, "use letters, digits and any of - _ . : / @ + %, or a list of such values as {a,b}")
    },
    ["string", "number", "boolean"]
);
