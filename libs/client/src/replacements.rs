//! Requests about pinned host keys, and about the replacement of a node's machine.

use muster_messages::api::{ListRequest, RequestKind};
use muster_messages::pins::{Pin, UnpinRequest};
use muster_messages::replacement::{
    ReplacementRequest, ReplacementStatus, SaveReplacementRequest, SavedReplacement,
};
use muster_messages::task::QueueScope;

use crate::client::Client;
use crate::decoded::Decoded;
use crate::error::Result;
use crate::request::Request;

impl Client {
    /// Lists the pinned host keys, by site.
    pub async fn pins(&self) -> Result<Decoded<Vec<Pin>>> {
        self.all_pages(|from| Request::new(RequestKind::Pinned, &ListRequest { from }))
            .await
    }

    /// Deletes a pinned host key, and returns it.
    pub async fn unpin(&self, request: &UnpinRequest) -> Result<Pin> {
        self.call(Request::new(RequestKind::Unpin, request)).await
    }

    /// Returns a node with its host record and its unfinished replacement.
    pub async fn replacement(
        &self,
        node: &ReplacementRequest,
        scope: &QueueScope,
    ) -> Result<ReplacementStatus> {
        let request = Request::new(RequestKind::Replacement, node);
        self.call(request.scope(scope).slow()).await
    }

    /// Stores a replacement, so that it can be finished after the old Node is gone.
    pub async fn save_replacement(
        &self,
        save: &SaveReplacementRequest,
        scope: &QueueScope,
    ) -> Result<SavedReplacement> {
        let request = Request::new(RequestKind::Replacing, save);
        self.call(request.scope(scope).slow()).await
    }

    /// Forgets a node's replacement, and pins the new machine's key if it has joined.
    pub async fn finish_replacement(
        &self,
        node: &ReplacementRequest,
        scope: &QueueScope,
    ) -> Result<()> {
        let request = Request::new(RequestKind::Replaced, node);
        self.send(&request.scope(scope).slow()).await?;
        Ok(())
    }
}
