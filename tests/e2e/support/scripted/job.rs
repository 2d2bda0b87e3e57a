//! The scripted agents of one job with one target, of any kind.

use muster_messages::call::AttemptStatus;
use muster_messages::job::{Completion, Job};

use super::{ScriptedAgent, ScriptedTask};

pub(crate) struct JobAgents<'a> {
    pub(crate) id: &'a str,
    pub(crate) job: &'a Job,
    pub(crate) site: &'a ScriptedAgent,
    pub(crate) cluster: &'a ScriptedAgent,
}

impl<'a> JobAgents<'a> {
    fn completion(&self) -> Completion {
        self.job.spec().policy().completion
    }

    /// Returns the agent that the kind's placement names, and then the other one.
    pub(crate) fn worker_and_other(&self) -> (&'a ScriptedAgent, &'a ScriptedAgent) {
        if self.job.spec().placement(0).unwrap().runs_at_site {
            (self.site, self.cluster)
        } else {
            (self.cluster, self.site)
        }
    }

    /// Skips the tasks of earlier jobs, which NATS may deliver again.
    fn next_task(&self, agent: &ScriptedAgent) -> ScriptedTask {
        let mut tasks = std::iter::repeat_with(|| agent.next_task());
        tasks
            .find(|it| *it.task.attempt.task.job == *self.id)
            .unwrap()
    }

    /// Takes the task that can end the job, with its claim if it needs one.
    pub(crate) fn start_task(&self) -> ScriptedTask {
        if self.completion() == Completion::Observed {
            return self.next_task(self.cluster);
        }
        let (worker, _) = self.worker_and_other();
        let task = self.next_task(worker);
        task.claim();
        task
    }

    /// Has the agents do their parts well.
    pub(crate) fn succeed(&self) {
        let task = self.start_task();
        let mut status = task.succeed();
        if self.completion() == Completion::Verified {
            assert_eq!(status, AttemptStatus::Verifying);
            status = self.next_task(self.cluster).succeed();
        }
        assert_eq!(status, AttemptStatus::Succeeded);
    }
}
