//! The list of `muster csrs`.

use futures::{StreamExt, stream};
use muster_cluster::Error;
use muster_messages::api::Page;
use muster_messages::failure::{Failure, describe};
use muster_messages::stage::Csr;

use super::renewal::{AT_ONCE, Pending, pending};
use super::{ClusterRole, approval, failure};

const PAGE: usize = 200;

impl ClusterRole {
    /// Oldest first, each with why it is pending. It approves nothing.
    pub(super) async fn pending_csrs(&self, from: u64) -> Result<Page<Csr>, Failure> {
        let read = self.mirror.read(|view| {
            view.csr_refusal().map_or_else(
                || Ok(pending(view, |_| true)),
                |reason| Err(reason.to_owned()),
            )
        });
        let listed = read.await.and_then(|listed| {
            listed.map_err(|reason| Error::Forbidden {
                operation: "watch CSRs".to_owned(),
                reason,
            })
        });
        let mut all = listed.map_err(failure)?;
        all.sort_by(|(a, _), (b, _)| (a.created, &a.name).cmp(&(b.created, &b.name)));
        let next = from.saturating_add(PAGE as u64);
        let explained: Vec<_> = all
            .iter()
            .skip(from as usize)
            .take(PAGE)
            .map(|pending| self.explain(pending))
            .collect();
        Ok(Page {
            items: stream::iter(explained).buffered(AT_ONCE).collect().await,
            next: (next < all.len() as u64).then_some(next),
        })
    }

    async fn explain(&self, pending: &Pending) -> Csr {
        if let Err(breach) = approval::readable(&pending.0) {
            return approval::describe(&pending.0, Some(breach));
        }
        let reason = match self.judge(pending).await {
            Ok(Some(Err(breach))) => return approval::describe(&pending.0, Some(breach)),
            Ok(Some(Ok(()))) => {
                "it passes every rule, and waits for a service's agent or a join with --approve-csrs".to_owned()
            }
            Ok(None) => format!(
                "nothing asks for its approval; if it is honest, run `kubectl certificate approve {}`",
                pending.0.name
            ),
            Err(error) => describe(&error),
        };
        Csr {
            reason: Some(reason),
            ..approval::describe(&pending.0, None)
        }
    }
}
