//! Decides which of a job's binaries the agent may run. No I/O.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use muster_bus::Verifier;
use muster_messages::failure::{Code, Failure};
use muster_messages::job::AgentBinary;
use muster_messages::self_update::BinaryManifest;
use muster_messages::value::TransferId;

const SIGN_AGAIN: &str = "run `muster agents sign FILE` where this service's deployment directory \
    is, and run `muster agents upgrade` again";

/// A binary whose signature has been verified.
#[derive(Debug)]
pub(super) struct SignedBinary {
    pub(super) transfer: TransferId,
    pub(super) manifest: BinaryManifest,
}

/// Returns the binary for `arch`. Every binary of the job must be signed by `root` itself.
pub(super) fn choose(
    binaries: &[AgentBinary],
    root: &Verifier,
    arch: &str,
) -> Result<SignedBinary, Failure> {
    let mut others = Vec::new();
    let mut chosen = None;
    for binary in binaries {
        let manifest = verify(&binary.signature, root).ok_or_else(|| {
            let message = "the binary is not signed by the root key of the agent's deployment";
            Failure::new(Code::AGENT_SIGNATURE, message, SIGN_AGAIN)
        })?;

        if manifest.arch == arch {
            let transfer = binary.transfer.clone();
            chosen = Some(SignedBinary { transfer, manifest });
        } else {
            others.push(manifest.arch);
        }
    }

    chosen.ok_or_else(|| {
        let others = others.join(" and ");
        Failure::new(
            Code::AGENT_BINARY,
            format!("the agent runs on {arch}, and the job has a binary only for {others}"),
            format!("run `muster agents upgrade` again, with a --binary for {arch} too"),
        )
    })
}

/// Fails if a binary was signed before the last one that the agent has `accepted`.
pub(super) fn refuse_replay(
    manifest: &BinaryManifest,
    accepted: Option<Timestamp>,
) -> Result<(), Failure> {
    match accepted {
        Some(accepted) if manifest.signed < accepted => Err(Failure::new(
            Code::AGENT_SIGNATURE,
            format!(
                "the binary was signed at {:.0}, and the agent has accepted one from {accepted:.0}",
                manifest.signed
            ),
            format!("to go back to this binary, {SIGN_AGAIN}"),
        )),
        _ => Ok(()),
    }
}

fn verify(signature: &str, root: &Verifier) -> Option<BinaryManifest> {
    let bytes = BASE64_STANDARD.decode(signature.trim()).ok()?;
    root.verify_unendorsed(&bytes).ok()
}

#[cfg(test)]
mod tests {
    use muster_bus::Signer;

    use super::*;

    fn manifest(arch: &str, second: i64) -> BinaryManifest {
        let signed = Timestamp::from_second(second).unwrap();
        BinaryManifest::new("ab".repeat(32), 1, arch.to_owned(), signed)
    }

    fn binary(arch: &str, signer: &Signer) -> AgentBinary {
        let signature = BASE64_STANDARD.encode(signer.sign(&manifest(arch, 0)));
        AgentBinary::new(TransferId::of(arch), 1, signature)
    }

    #[test]
    fn only_the_root_keys_binary_for_this_architecture_is_chosen() {
        let root: Signer = Signer::generate().parse().unwrap();
        let coordinator: Signer = root.delegate(Timestamp::MAX).parse().unwrap();
        let choose = |binaries: &[AgentBinary]| choose(binaries, &root.verifier(), "arm");

        let chosen = choose(&[binary("x86_64", &root), binary("arm", &root)]).unwrap();
        assert_eq!(chosen.transfer, TransferId::of("arm"));

        let failure = choose(&[binary("x86_64", &root)]).unwrap_err();
        assert_eq!(failure.code, Code::AGENT_BINARY);

        let unsigned = AgentBinary::new(TransferId::of(1), 1, String::new());
        for refused in [unsigned, binary("arm", &coordinator)] {
            assert_eq!(choose(&[refused]).unwrap_err().code, Code::AGENT_SIGNATURE);
        }
    }

    #[test]
    fn a_signature_that_is_older_than_the_last_accepted_one_is_refused() {
        let accepted = Timestamp::from_second(100).ok();

        assert!(refuse_replay(&manifest("arm", 99), accepted).is_err());
        assert!(refuse_replay(&manifest("arm", 100), accepted).is_ok());
        assert!(refuse_replay(&manifest("arm", 99), None).is_ok());
    }
}
