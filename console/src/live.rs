//! The stream that keeps an open page up to date.
//!
//! It sends the page's state, and not the events that led to it. So a browser that reconnects has
//! missed nothing: it gets each part that differs from what it shows.

use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use axum::response::sse::Event;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::data::Reader;
use crate::pages::{Rendered, Renderer, Screen};
use crate::view::Params;

/// How often a page's data is looked at. Changes within that time are sent together.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How often a page is rendered though its data is the same, for the times that it shows. Something
/// is then always sent, so the browser can tell a quiet stream from a dead one.
const HEARTBEAT: Duration = Duration::from_secs(2);

pub(crate) type EventSender = mpsc::Sender<Result<Event, Infallible>>;

/// Returns an ID that is the same for two renderings that look the same.
pub(crate) fn version_of(page: &Rendered) -> String {
    let mut hasher = DefaultHasher::new();
    page.regions.hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

/// Sends a page's changes until the browser has gone, or `is_allowed` turns false.
///
/// `shown` is the version that the browser has.
pub(crate) async fn follow(
    renderer: &Renderer,
    screen: Screen,
    params: &Params,
    shown: Option<String>,
    events: EventSender,
    is_allowed: impl Fn() -> bool,
) {
    let mut sent = Vec::new();
    while is_allowed() {
        let reader = Reader::waiting(&renderer.data, HEARTBEAT);
        let page = renderer.render(screen, &reader, params).await;
        let version = version_of(&page);
        if sent.is_empty() && shown.as_ref() == Some(&version) {
            sent.clone_from(&page.regions);
        }

        let update = json!({
            "title": page.title,
            "summary": page.summary,
            "isCurrent": page.is_current,
            "regions": changed_regions(&sent, &page.regions),
        });
        let event = Event::default().id(version).data(update.to_string());
        if events.send(Ok(event)).await.is_err() {
            return;
        }
        sent = page.regions;

        let next_heartbeat = Instant::now() + HEARTBEAT;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if reader.is_outdated() || Instant::now() >= next_heartbeat {
                break;
            }
        }
    }
}

/// Returns each of the `new` regions, or `None` where it is as before.
fn changed_regions<'a>(old: &[String], new: &'a [String]) -> Vec<Option<&'a String>> {
    let if_changed = |(index, region)| (old.get(index) != Some(region)).then_some(region);
    new.iter().enumerate().map(if_changed).collect()
}
