//! `muster init`: a secure deployment, or the permissions that someone else's NATS must grant.

use std::path::Path;

use muster_messages::permission::{Party, Permissions};
use muster_messages::value::{Address, CredentialName, SiteName};
use serde_json::{Map, Value, json};

use super::enroll::FolderFlag;
use crate::deployment::{Authority, Deployment, name_of};
use crate::display;
use crate::error::{Error, Result, Status, with_file};
use crate::flags::{Common, Format};

const USUAL_PORT: u16 = 4222;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A name or address by which NATS is reached; may be repeated, and agents dial the first [default: 127.0.0.1]
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<Address>,
    /// NATS's port [default: 4222]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Give the files to this user and group; for root, in a container
    #[arg(long, value_name = "UID:GID", value_parser = owner)]
    owner: Option<(u32, u32)>,
    /// Write nothing, and print the permissions that an existing account must grant
    #[arg(long, conflicts_with_all = ["hosts", "port", "owner"])]
    existing_nats: bool,
    /// With that: a site to print them for; may be repeated [default: named after the cluster]
    #[arg(long = "site", value_name = "NAME", requires = "existing_nats")]
    sites: Vec<SiteName>,
    #[command(flatten)]
    folder: FolderFlag,
}

fn firsts() -> Vec<Vec<Party>> {
    let named = |name: &str| name.parse::<CredentialName>().expect("it is a plain word");
    [
        Party::Coordinator,
        Party::Operator(named("operator")),
        Party::Subscriber(named("subscriber")),
    ]
    .map(|party| vec![party])
    .into()
}

pub(super) fn run(args: &Args, common: &Common) -> Result<Status> {
    if args.existing_nats {
        print_permissions(args, common);
        return Ok(Status::Success);
    }
    let loopback = ["127.0.0.1", "localhost"]
        .iter()
        .flat_map(|host| host.parse())
        .collect();
    let mut deployment = Deployment::open_or_make(&args.folder.deployment, || {
        Authority::generate(loopback, args.port.unwrap_or(USUAL_PORT))
    })?;
    let authority = &mut deployment.authority;
    if args.port.is_some_and(|port| port != authority.port) {
        return Err(Error::bad_input(format!(
            "this deployment has the port {}; change nats.conf, and give --nats",
            authority.port
        )));
    }
    // Credentials that are out there dial the earlier names.
    let earlier = std::mem::replace(&mut authority.hosts, args.hosts.clone());
    authority.hosts.extend(
        earlier
            .into_iter()
            .filter(|host| !args.hosts.contains(host)),
    );
    deployment.save()?;
    deployment.furnish_nats()?;
    let agent = common
        .place
        .clusters
        .first()
        .map(|name| vec![Party::Cluster(name.clone()), Party::Site(name.into())]);
    for parties in firsts().into_iter().chain(agent) {
        if !deployment
            .authority
            .issued
            .iter()
            .any(|issued| issued.parties == parties)
        {
            deployment.enroll(parties, None, Vec::new(), None)?;
        }
    }
    if let Some(owner) = args.owner {
        give(&deployment.path(""), owner)?;
    }
    let [nats, coordinator, operator] = [
        "nats/nats.conf",
        "coordinator/coordinator.creds",
        "users/operator.creds",
    ]
    .map(|name| deployment.path(name).to_string_lossy().into_owned());
    if common.output != Format::Table {
        display::document(
            common.output,
            &json!({"url": deployment.authority.url(), "nats": nats, "coordinator": coordinator, "operator": operator}),
        );
        return Ok(Status::Success);
    }
    let [nats, coordinator, operator] =
        [nats, coordinator, operator].map(|path| muster_ssh::quote(&path).to_string());
    display::note(&format!(
        "the deployment for {} is ready; keep its folder authority/ safe. Next:",
        deployment.authority.url()
    ));
    display::result(&format!(
        "nats-server --config {nats}\nmuster coordinator --creds {coordinator}\nexport NATS_CREDS={operator}"
    ));
    Ok(Status::Success)
}

fn print_permissions(args: &Args, common: &Common) {
    let cluster = common.cluster().unwrap_or_default();
    let sites = if args.sites.is_empty() {
        vec![(&cluster).into()]
    } else {
        args.sites.clone()
    };
    let agents = [Party::Cluster(cluster.clone()), Party::Nodes(cluster)]
        .into_iter()
        .chain(sites.into_iter().map(Party::Site));
    let entry = |parties: Vec<Party>| {
        let Permissions { publish, subscribe } =
            Permissions::of(&parties, common.nats.js_domain.as_deref());
        (
            name_of(&parties),
            json!({"publish": crate::jwt::only(&publish), "subscribe": crate::jwt::only(&subscribe)}),
        )
    };
    let all: Map<String, Value> = firsts()
        .into_iter()
        .chain(agents.map(|party| vec![party]))
        .map(entry)
        .collect();
    if common.output != Format::Table {
        return display::document(common.output, &all);
    }
    display::result(
        "# For nats-server's configuration, as in {user: …, permissions: $muster-operator}.",
    );
    display::result(
        "# The account needs JetStream, and the server should have TLS and sync_interval: always.",
    );
    all.iter().for_each(|(name, permissions)| {
        display::result(&format!("muster-{name}: {permissions:#}"))
    });
}

fn owner(text: &str) -> std::result::Result<(u32, u32), &'static str> {
    text.split_once(':')
        .and_then(|(user, group)| user.parse().ok().zip(group.parse().ok()))
        .ok_or("write it as in 1000:1000")
}

fn give(path: &Path, owner: (u32, u32)) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        path.read_dir()
            .map_err(with_file(path))?
            .flatten()
            .try_for_each(|entry| give(&entry.path(), owner))?;
    }
    std::os::unix::fs::lchown(path, Some(owner.0), Some(owner.1)).map_err(with_file(path))
}
