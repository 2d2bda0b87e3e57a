//! `muster nodes`: lists each node's state, capacity and use.
//!
//! The command sends the request `nodes`, which is faster than a `Nodes` job and stores nothing.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use clap::ValueEnum;
use muster_client::{Client, Decoded};
use muster_messages::fleet::FleetRequest;
use muster_messages::nodes::{Figure, ListedNode, NodeList, NodesRequest};
use muster_messages::sample::Resources;
use muster_messages::task::QueueScope;
use muster_messages::value::NodeName;

use crate::display::{self, Format, OrWarn};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, KubeletFlags, SelectionFlags};
use crate::process::interruption;
use crate::run::cluster_query::{EmbeddedClusterAgent, resolve_cluster, with_cluster_agent_or};
use crate::selection::NodeSelection;

type Nodes = NodeList<ListedNode>;

const REFRESH_INTERVAL: Duration = Duration::from_secs(2);

/// The values of `--sort`.
#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Name,
    Site,
    /// Those that are not Ready first
    State,
    Version,
    /// The highest usage first. The same goes for the variants below
    Cpu,
    Memory,
    Pods,
    Disk,
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Nodes to list [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<NodeName>,
    /// Sort by name, site, state (not Ready first), version, or highest usage of cpu, memory, pods or disk
    #[arg(long, alias = "sort-by", value_name = "BY", default_value = "name")]
    sort: Order,
    /// Keep running, and print the list again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// Add a column with the nodes' labels
    #[arg(long)]
    show_labels: bool,
    #[command(flatten)]
    kubelets: KubeletFlags,
    #[command(flatten)]
    selection: SelectionFlags,
}

pub(super) async fn run(args: Args, global: &GlobalFlags) -> Result<Status> {
    if !global.is_embedded()? && args.kubelets != KubeletFlags::default() {
        return Err(Error::bad_input(
            "with a service, pass --stats-via and the --kubelet flags to the cluster agent \
             instead",
        ));
    }
    if global.timeout > Some(NodesRequest::LONGEST) {
        return Err(Error::bad_input(format!(
            "--timeout is how long to wait for the kubelets; use at most {}",
            NodesRequest::LONGEST
        )));
    }

    let selection = args.selection.read(args.names.clone())?;
    let embedded = EmbeddedClusterAgent {
        cluster: global.cluster.name(),
        stats: args.kubelets.to_stats_config(),
    };
    with_cluster_agent_or(embedded, global, async |client, scope| {
        let cluster = resolve_cluster(client, scope, global.cluster.name()).await?;
        let request = NodesRequest {
            cluster: cluster.unwrap_or_default(),
            managed: global.cluster.managed(),
            selector: selection.labels.clone().unwrap_or_default(),
            timeout: global.timeout,
            from: None,
        };
        let lister = Lister {
            client,
            scope,
            request,
            selection: &selection,
            args: &args,
            format: global.output,
        };
        lister.run().await
    })
    .await
}

/// Fetches and prints the list, once or repeatedly.
struct Lister<'a> {
    client: &'a Client,
    scope: &'a QueueScope,
    request: NodesRequest,
    selection: &'a NodeSelection,
    args: &'a Args,
    format: Format,
}

impl Lister<'_> {
    async fn run(&self) -> Result<Status> {
        let list = self.fetch().await?;
        if !self.args.watch {
            self.print(&list);
            return Ok(Status::Success);
        }

        tokio::select! {
            () = self.watch(list) => Ok(Status::Success),
            () = interruption() => Ok(Status::Interrupted),
        }
    }

    /// Prints the list whenever it changes, until nobody reads the output.
    async fn watch(&self, mut list: Decoded<Nodes>) {
        loop {
            if self.format == Format::Table && std::io::stdout().is_terminal() {
                let _ = console::Term::stdout().clear_screen();
            }
            self.print(&list);

            match self.next_change(&list.value).await {
                Some(changed) => list = changed,
                None => return,
            }
        }
    }

    /// Waits for a list that looks different. An error is printed, and does not end the wait.
    async fn next_change(&self, shown: &Nodes) -> Option<Decoded<Nodes>> {
        let shown = display::appearance(self.format, shown);

        while !display::is_stdout_closed() {
            tokio::time::sleep(REFRESH_INTERVAL).await;
            match self.fetch().await {
                Ok(list) if display::appearance(self.format, &list.value) != shown => {
                    return Some(list);
                }
                Ok(_unchanged) => {}
                Err(error) => {
                    error.report(Format::Table);
                }
            }
        }
        None
    }

    async fn fetch(&self) -> Result<Decoded<Nodes>> {
        let names = self.selected_names().await?;
        let mut list = self.client.nodes(&self.request, self.scope).await?;

        let nodes = &mut list.value.nodes;
        if let Some(names) = names {
            nodes.retain(|node| names.contains(&node.status.name));
        }
        sort(nodes, self.args.sort);
        Ok(list)
    }

    /// Returns the names that the selectors match, or `None` if the request's own selector is enough.
    async fn selected_names(&self) -> Result<Option<HashSet<String>>> {
        let selection = self.selection;
        if selection.names.is_empty() && selection.site.is_none() && selection.inventory.is_none() {
            return Ok(None);
        }

        let request = FleetRequest::new(self.request.cluster.clone(), self.request.managed.clone());
        let fleet = self.client.fleet(&request, self.scope).await?.or_warn();
        let selected = selection.filter(fleet)?.into_iter();
        Ok(Some(selected.map(|it| it.node.name.to_string()).collect()))
    }

    fn print(&self, list: &Decoded<Nodes>) {
        display::nodes(self.format, &list.value, self.args.show_labels);
        display::warn_of_skipped(list.skipped);
    }
}

/// Sorts nodes that come in the order of their names, which therefore breaks ties.
fn sort(nodes: &mut [ListedNode], order: Order) {
    match order {
        Order::Name => {}
        Order::Site => nodes.sort_by(|a, b| a.site.cmp(&b.site)),
        Order::State => nodes.sort_by_key(|ListedNode { status, .. }| {
            (status.connected, status.ready, status.schedulable)
        }),
        Order::Version => nodes.sort_by_cached_key(|node| numbers_in(&node.status.kubelet_version)),
        Order::Cpu => sort_by_usage(nodes, |figures| &figures.cpu),
        Order::Memory => sort_by_usage(nodes, |figures| &figures.memory),
        Order::Pods => sort_by_usage(nodes, |figures| &figures.pods),
        Order::Disk => sort_by_usage(nodes, |figures| &figures.disk),
    }
}

/// Puts the fullest nodes first, and those whose use is unknown last.
fn sort_by_usage(nodes: &mut [ListedNode], resource: fn(&Resources<Figure>) -> &Figure) {
    let usage = |node: &ListedNode| display::usage(resource(&node.status.figures)).unwrap_or(-1.0);
    nodes.sort_by(|a, b| usage(b).total_cmp(&usage(a)));
}

fn numbers_in(version: &str) -> Vec<u64> {
    version
        .split(|c: char| !c.is_ascii_digit())
        .flat_map(str::parse)
        .collect()
}
