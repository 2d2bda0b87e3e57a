//! A job for some of another's targets.

use super::{Common, HostKeys, Job, Join};

impl Job {
    /// The same job for the targets whose positions `is_kept` picks, as a new one that starts now.
    pub fn again(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        fn keep<T>(list: &mut Vec<T>, first: usize, is_kept: &impl Fn(usize) -> bool) {
            let mut positions = first..;
            list.retain(|_| positions.next().is_some_and(is_kept));
        }
        let mut job = self.clone();
        match &mut job {
            Self::Join(Join { hosts, .. }) | Self::HostKeys(HostKeys { hosts, .. }) => {
                keep(hosts, 0, &is_kept)
            }
            Self::Leave(leave) => keep(&mut leave.nodes, 0, &is_kept),
            Self::Monitor(monitor) => keep(&mut monitor.machines, 0, &is_kept),
            Self::Render(render) => keep(&mut render.machines, 0, &is_kept),
            Self::Logs(logs) => keep(&mut logs.sources, 0, &is_kept),
            Self::Apply(apply) => {
                let managed = apply.clusters.len() + usize::from(apply.common.managed.is_some());
                apply.common.managed.take_if(|_| !is_kept(managed - 1));
                keep(
                    &mut apply.members,
                    managed + apply.workloads.len(),
                    &is_kept,
                );
                keep(&mut apply.workloads, managed, &is_kept);
                keep(&mut apply.clusters, 0, &is_kept);
            }
            Self::Nodes(_) => {}
        }
        let Common {
            idempotency_key,
            rollout,
            ..
        } = job.common_mut();
        (*idempotency_key, rollout.start_at, rollout.deadline) = (None, None, None);
        job
    }
}
