//! `muster nodes`: each node's state, capacity and use.

use std::io::IsTerminal;
use std::time::Duration;

use clap::ValueEnum;
use muster_messages::nodes::{NodeList, NodeStatus, NodesRequest};
use muster_messages::task::Lane;
use muster_messages::value::Selector;

use super::{inquiry, interruption};
use crate::client::Client;
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, KubeletFlags};

const REFRESH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Name,
    /// Those that are not Ready first
    State,
    Version,
    /// The fullest first, as for the others
    Cpu,
    Memory,
    Pods,
    Disk,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only nodes with these labels, as in ring=canary,!gpu
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: Selector,
    /// The order
    #[arg(long, alias = "sort-by", value_name = "BY", default_value = "name")]
    sort: Order,
    /// Show the list again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// Add the labels to the table
    #[arg(long)]
    show_labels: bool,
    #[command(flatten)]
    kubelets: KubeletFlags,
}

pub(super) async fn run(args: Args, common: &Common) -> Result<Status> {
    if common.endpoint()?.is_some() && args.kubelets != KubeletFlags::default() {
        return Err(Error::bad_input(
            "--stats-via and the --kubelet flags belong to the agent that has the cluster role",
        ));
    }
    if common.timeout > Some(NodesRequest::LONGEST) {
        return Err(Error::bad_input(format!(
            "--timeout is how long kubelets have; use at most {}",
            NodesRequest::LONGEST
        )));
    }
    let show = async |client: &Client, lane: &Lane| {
        let cluster = inquiry::cluster(client, lane, common).await?;
        let request = NodesRequest {
            cluster,
            managed: common.place.managed(),
            selector: args.selector.clone(),
            timeout: common.timeout,
            from: None,
        };
        let list = async || {
            client
                .nodes(&request, lane)
                .await
                .map(|list| sorted(list, args.sort))
        };
        let first = list().await?;
        if !args.watch {
            display::nodes(common.output, &first, args.show_labels);
            return Ok(Status::Success);
        }
        tokio::select! {
            () = watch(first, list, common.output, args.show_labels) => Ok(Status::Success),
            () = interruption() => Ok(Status::Interrupted),
        }
    };
    inquiry::with_stats(common.cluster(), common, args.kubelets.config(), show).await
}

/// An outage does not end it, but a reader that has gone does.
async fn watch(
    mut shown: NodeList,
    list: impl AsyncFn() -> Result<NodeList>,
    format: Format,
    show_labels: bool,
) {
    loop {
        if format == Format::Table && std::io::stdout().is_terminal() {
            let _ = console::Term::stdout().clear_screen();
        }
        display::nodes(format, &shown, show_labels);
        shown = loop {
            tokio::time::sleep(REFRESH).await;
            match list().await {
                _ if display::is_unread() => return,
                Ok(latest) if display::looks(format, &latest) != display::looks(format, &shown) => {
                    break latest;
                }
                Ok(_) => {}
                Err(error) => _ = error.report(Format::Table),
            }
        };
    }
}

/// The list comes by name, which so breaks ties. What is unknown comes last.
fn sorted(mut list: NodeList, order: Order) -> NodeList {
    let fullness = |node: &NodeStatus| {
        let figures = &node.figures;
        match order {
            Order::Cpu => display::fullness(&figures.cpu),
            Order::Memory => display::fullness(&figures.memory),
            Order::Pods => display::fullness(&figures.pods),
            _ => display::fullness(&figures.disk),
        }
        .unwrap_or(-1.0)
    };
    let numbers = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit())
            .flat_map(str::parse)
            .collect::<Vec<u64>>()
    };
    match order {
        Order::Name => {}
        Order::State => list
            .nodes
            .sort_by_key(|node| (node.connected, node.ready, node.schedulable)),
        Order::Version => list
            .nodes
            .sort_by_cached_key(|node| numbers(&node.kubelet_version)),
        _ => list
            .nodes
            .sort_by(|a, b| fullness(b).total_cmp(&fullness(a))),
    }
    list
}
