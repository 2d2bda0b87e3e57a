//! Where a machine can download keadm by itself, and what it must get.

use std::collections::BTreeMap;

use muster_messages::failure::{Code, Failure, describe};
use muster_messages::value::KeadmVersion;
use muster_render::KeadmDownload;

use crate::depot::{RELEASES, expected_sha512};

/// Every CPU whose checksum file the mirror has. The machine's own is not known yet.
pub(crate) async fn published(mirror: Option<&str>, version: &KeadmVersion) -> Result<KeadmDownload, Failure> {
    let base = mirror.unwrap_or(RELEASES);
    let found = futures::future::join_all(["amd64", "arm64", "arm"].map(|cpu| archive(base, version, cpu))).await;
    let archives: BTreeMap<_, _> = found.iter().flatten().cloned().collect();
    match found.into_iter().find_map(Result::err).filter(|_| archives.is_empty()) {
        Some(cause) => Err(Failure::new(
            Code::KEADM_DOWNLOAD,
            cause,
            "give --keadm-from a URL that both the agent and the machines reach",
        )),
        None => Ok(KeadmDownload { version: version.to_string(), archives }),
    }
}

async fn archive(base: &str, version: &KeadmVersion, cpu: &str) -> Result<(String, (String, String)), String> {
    let name = format!("keadm-{version}-linux-{cpu}.tar.gz");
    let in_folder = async |folder: String| {
        let file = muster_fetch::download(&format!("{folder}/checksum_{name}.txt"), &std::env::temp_dir()).await;
        let sha512 = expected_sha512(file.map_err(|error| describe(&error))?.path())
            .map_err(|error| format!("{name}: {error}"))?;
        Ok((cpu.to_owned(), (format!("{folder}/{name}"), sha512)))
    };
    match in_folder(format!("{base}/{version}")).await {
        Err(first) => in_folder(base.to_owned()).await.map_err(|_: String| first),
        found => found,
    }
}
