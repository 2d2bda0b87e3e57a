//! Encrypts a job's command at admission, and gives its key to the agent that claims a task.

use muster_bus::{SealingKey, Signer, seal};
use muster_messages::api::ApiError;
use muster_messages::api::output::SealKey;
use muster_messages::exec::{ExecAccess, OutputProgress};
use muster_messages::job::{Exec, ExecCommand, Job};
use muster_messages::sealed::Secret;
use muster_messages::wire;

use super::coordinator_key;
use crate::error::invalid;

/// Holds the keys of commands.
#[derive(Clone)]
pub(crate) struct CommandSealer {
    signer: Signer,
    /// The public half of [`coordinator_key`].
    public_key: String,
}

impl CommandSealer {
    pub(crate) fn new(signer: &Signer) -> Self {
        Self {
            signer: signer.clone(),
            public_key: coordinator_key(signer).public(),
        }
    }

    /// Returns the key to which a client encrypts a command.
    pub(crate) fn seal_key(&self) -> SealKey {
        let mut reply = SealKey::default();
        reply.key.clone_from(&self.public_key);
        reply
    }

    /// Replaces the command of a submitted job with its stored form. Other kinds are unchanged.
    pub(crate) fn seal(&self, job: &mut Job) -> Result<(), ApiError> {
        let Job::Exec(exec) = job else {
            return Ok(());
        };
        let command = match exec.take_command() {
            Some(command) => command,
            None => self.open_submitted(exec)?,
        };

        let id = self.id_of(&command);
        let sealed = seal(&self.key_of(&id).public(), &command);
        exec.sealed_command = Some(sealed.map_err(|error| invalid("command", error.to_string()))?);
        exec.command_id = Some(id);
        Ok(())
    }

    /// Returns the task's [`ExecAccess`], encrypted to `holder`, or `None` if that is not a key.
    pub(crate) fn access_for(
        &self,
        exec: &Exec,
        holder: &str,
        earlier: Option<OutputProgress>,
    ) -> Option<String> {
        let command_key = Secret::new(self.key_of(exec.command_id.as_ref()?).private());
        let access = ExecAccess::new(command_key, self.public_key.clone(), earlier);
        seal(holder, &access).ok()
    }

    fn open_submitted(&self, exec: &Exec) -> Result<ExecCommand, ApiError> {
        let sealed = exec.sealed_command.as_deref().unwrap_or_default();
        let opened = coordinator_key(&self.signer).open::<ExecCommand>(sealed);
        let command = opened.map_err(|_| {
            let fix = "it is not encrypted to this coordinator's key; start all coordinators with \
                       the same credentials, and submit the job again";
            invalid("sealedCommand", fix)
        })?;

        let problems = command.problems();
        if !problems.is_empty() {
            return Err(problems.into());
        }
        Ok(command)
    }

    /// Returns a hash that takes the coordinator's key, so the store gives no way to test a guess.
    fn id_of(&self, command: &ExecCommand) -> String {
        let purpose = [b"muster command id\0".as_slice(), &wire::encode(command)].concat();
        wire::sha256_hex(self.signer.derive_key(&purpose).private().as_bytes())
    }

    fn key_of(&self, id: &str) -> SealingKey {
        let purpose = format!("muster command key\0{id}");
        self.signer.derive_key(purpose.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_sealer() -> CommandSealer {
        CommandSealer::new(&Signer::generate().parse().unwrap())
    }

    fn job(word: &str) -> Exec {
        let mut exec = Exec::default();
        exec.command = vec![word.to_owned()];
        exec
    }

    fn sealed_by_client(mut exec: Exec, sealer: &CommandSealer) -> Exec {
        let command = exec.take_command().unwrap();
        exec.sealed_command = Some(seal(&sealer.seal_key().key, &command).unwrap());
        exec
    }

    fn admit(exec: Exec, sealer: &CommandSealer) -> Result<Exec, ApiError> {
        let mut job = Job::Exec(exec);
        sealer.seal(&mut job)?;
        let Job::Exec(exec) = job else { unreachable!() };
        Ok(exec)
    }

    #[test]
    fn a_command_is_the_same_job_whether_or_not_its_client_encrypted_it() {
        let sealer = new_sealer();
        let digest = |exec| Job::Exec(admit(exec, &sealer).unwrap()).digest();

        assert_eq!(
            digest(job("a")),
            digest(sealed_by_client(job("a"), &sealer))
        );
        assert_ne!(digest(job("a")), digest(job("b")));
    }

    #[test]
    fn a_claim_opens_only_its_own_command() {
        let sealer = new_sealer();
        let own = admit(job("SECRET"), &sealer).unwrap();
        let other = admit(job("other"), &sealer).unwrap();
        assert!(!format!("{own:?}").contains("SECRET"));

        let holder = SealingKey::ephemeral();
        let access = sealer.access_for(&own, &holder.public(), None).unwrap();
        let access: ExecAccess = holder.open(&access).unwrap();
        let key: SealingKey = access.command_key.expose().parse().unwrap();
        let open = |exec: Exec| key.open::<ExecCommand>(&exec.sealed_command.unwrap());

        assert_eq!(open(own).unwrap().words, ["SECRET"]);
        assert!(open(other).is_err());
    }

    #[test]
    fn an_encrypted_command_is_checked_like_any_other() {
        let sealer = new_sealer();
        let field = |exec| admit(exec, &sealer).unwrap_err().problems.remove(0).field;

        assert_eq!(field(sealed_by_client(job("a\0"), &sealer)), "command");
        assert_eq!(
            field(sealed_by_client(job("a"), &new_sealer())),
            "sealedCommand"
        );
    }
}
