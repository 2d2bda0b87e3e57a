//! `muster agents`: lists each role of each agent.

use std::time::Duration;

use muster_messages::api::AgentInfo;
use muster_messages::task::Role;

use crate::display::{self, OrWarn, or_dash};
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
        Ok(client.agent_details().await?.or_warn())
    })
    .await?;

    let header = [
        "AGENT",
        "ROLE",
        "NAME",
        "STATE",
        "SEEN",
        "TASKS",
        "VERSION",
        "BINARY",
        "CREDENTIAL",
        "EXPIRES",
    ];
    display::list(global.output, &agents, header, row);
    let wrong_clocks: Vec<_> = agents
        .iter()
        .filter_map(AgentInfo::describe_clock)
        .collect();
    if let [first, others @ ..] = &wrong_clocks[..] {
        display::note(&format!("warning: {}", display::printable(first)));
        if !others.is_empty() {
            let count = display::count(others.len(), "further wrong clock");
            display::note(&format!("warning: `muster doctor` lists {count}"));
        }
    }

    if agents.is_empty() && global.is_embedded()? {
        display::note(
            "no service is selected, so there are no agents; to select one, run `muster context \
             add` or `muster context use`",
        );
    }
    Ok(Status::Success)
}

fn row(info: &AgentInfo) -> [String; 10] {
    let agent = &info.status;
    let installation = &info.installation;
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
        or_dash(
            installation
                .binary_sha256
                .as_ref()
                .map(|hash| format!("{hash:.8}")),
        ),
        or_dash(installation.credential_id.as_ref()),
        or_dash(info.credential_expires.map(|time| time.strftime("%F"))),
    ]
}
