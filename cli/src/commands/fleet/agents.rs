//! `muster agents`: lists each role of each agent.

use std::time::Duration;

use muster_messages::api::AgentStatus;
use muster_messages::task::Role;

use crate::display::{self, OrWarn};
use crate::error::{Result, Status};
use crate::flags::GlobalFlags;
use crate::service;

/// How long agents have to answer an embedded coordinator, which has only just asked who is there.
const HEARTBEAT_WAIT: Duration = Duration::from_millis(300);

pub(crate) async fn run(global: &GlobalFlags) -> Result<Status> {
    let agents = service::with_client(global, async |client| {
        if global.is_embedded()? {
            tokio::time::sleep(HEARTBEAT_WAIT).await;
        }
        Ok(client.agents().await?.or_warn())
    })
    .await?;

    let header = ["AGENT", "ROLE", "NAME", "STATE", "SEEN", "TASKS", "VERSION"];
    display::list(global.output, &agents, header, row);

    if agents.is_empty() && global.is_embedded()? {
        display::note(
            "no service is selected, so there are no agents; to select one, run `muster context \
             add` or `muster context use`",
        );
    }
    Ok(Status::Success)
}

fn row(agent: &AgentStatus) -> [String; 7] {
    let (role, name) = match &agent.role {
        Role::Cluster(name) => ("cluster", name.to_string()),
        Role::Site(name) => ("site", name.to_string()),
        other => ("other", other.to_string()),
    };
    let state = if !agent.online {
        "offline"
    } else if agent.embedded {
        "embedded"
    } else {
        "online"
    };

    [
        agent.agent.clone(),
        role.to_owned(),
        name,
        state.to_owned(),
        format!("{} ago", display::age(agent.last_seen)),
        agent.tasks.to_string(),
        agent.version.clone(),
    ]
}
