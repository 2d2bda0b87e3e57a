//! The pages. Each builds the values for its template from what a [`Reader`] gives it.

mod audit;
mod csrs;
mod fleet;
mod job;
mod jobs;
mod node;
mod nodes;
mod page;
mod rows;
mod site;

use axum::http::StatusCode;
use jiff::{SignedDuration, Timestamp};
use muster_messages::failure::describe;
use serde_json::{Value, json};
use tera::{Context, Tera};

pub(crate) use self::job::{confirmation, require_service};
pub(crate) use self::page::{Page, Problem};
use crate::data::{Data, Freshness, Reader};
use crate::view::Params;

/// Separates the top-level elements of a page, each of which is updated on its own. No value can
/// contain it, since `<` is escaped.
const REGION_SEPARATOR: &str = "<!-- region -->";

/// From this age of its oldest data, a page says when that was read.
const NOTABLE_AGE: SignedDuration = SignedDuration::from_secs(20);

/// A page that updates itself.
#[derive(Clone, Copy)]
pub(crate) enum Screen {
    Fleet,
    Site,
    Nodes,
    Node,
    Jobs,
    Job,
    Csrs,
    Audit,
}

/// A page as HTML, without the layout around it.
pub(crate) struct Rendered {
    pub(crate) status: StatusCode,
    pub(crate) section: &'static str,
    pub(crate) title: String,
    pub(crate) summary: String,
    /// Whether the coordinator has answered the last requests for its data.
    pub(crate) is_current: bool,
    pub(crate) regions: Vec<String>,
}

pub(crate) struct Renderer {
    pub(crate) data: Data,
    pub(crate) templates: Tera,
}

impl Renderer {
    pub(crate) async fn render(
        &self,
        screen: Screen,
        reader: &Reader<'_>,
        params: &Params,
    ) -> Rendered {
        let page = match screen {
            Screen::Fleet => fleet::build(reader, params).await,
            Screen::Site => site::build(reader, params).await,
            Screen::Nodes => nodes::build(reader, params).await,
            Screen::Node => node::build(reader, params).await,
            Screen::Jobs => jobs::build(reader, params).await,
            Screen::Job => job::build(reader, params).await,
            Screen::Csrs => csrs::build(reader, params).await,
            Screen::Audit => audit::build(reader, params).await,
        };

        let mut page = page.unwrap_or_else(Into::into);
        page.values["query"] = json!(params.query);
        page.values["has_filters"] = params.has_filters().into();
        self.render_page(page, &reader.freshness())
    }

    pub(crate) fn render_page(&self, mut page: Page, freshness: &Freshness) -> Rendered {
        page.values["title"] = json!(page.title);
        let html = self.fill(page.template, &page.values);

        // This region is always there, so that the others keep their positions.
        let is_disconnected = page.status.is_success() && !self.data.client.bus().is_connected();
        let lost_connection = is_disconnected.then_some("The connection to NATS is lost.");
        let cause = freshness.problem.as_deref().or(lost_connection);
        let is_old = |time: &Timestamp| Timestamp::now().duration_since(*time) >= NOTABLE_AGE;
        let since = freshness
            .read_at
            .filter(|time| cause.is_some() || is_old(time));
        let banner = json!({"cause": cause, "since": since});
        let mut regions = vec![self.fill("outage.html", &banner)];
        regions.extend(html.split(REGION_SEPARATOR).map(str::to_owned));

        Rendered {
            is_current: cause.is_none() && !page.status.is_server_error(),
            status: page.status,
            section: page.section,
            title: page.title,
            summary: page.summary,
            regions,
        }
    }

    pub(crate) fn fill(&self, template: &str, values: &Value) -> String {
        let filled =
            Context::from_serialize(values).and_then(|it| self.templates.render(template, &it));
        filled.unwrap_or_else(|error| {
            tracing::error!("could not render {template}: {}", describe(&error));
            "<p>This page could not be shown. The log of <code>muster console</code> says why.</p>"
                .to_owned()
        })
    }
}
