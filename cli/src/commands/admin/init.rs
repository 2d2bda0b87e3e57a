//! `muster init`: creates a deployment, or prints the permissions that an existing NATS must grant.

use std::path::Path;

use muster_broker::{Deployment, credential_name, permissions_config, user_permissions_config};
use muster_messages::access::User;
use muster_messages::permission::Party;
use muster_messages::value::{Address, ClusterName, CredentialName, SiteName};
use muster_ssh::quote;
use serde_json::{Map, json};

use super::flags::DeploymentFlag;
use super::next_steps::{context_add_command, start_command};
use super::rights::{RightsFlags, describe_rights};
use crate::display::{self, Format};
use crate::error::{Error, Result, Status, with_file};
use crate::flags::GlobalFlags;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// DNS name or IP address of the NATS server (repeatable). Agents connect to the first one [default: 127.0.0.1]
    #[arg(long = "host", value_name = "NAME")]
    hosts: Vec<Address>,
    /// Port of the NATS server [default: 4222]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
    /// Also listen for WebSockets on this port, such as 443, for sites that can reach no other
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    websocket_port: Option<u16>,
    /// Make this user and group own the files, when running as root in a container
    #[arg(long, value_name = "UID:GID", value_parser = parse_owner)]
    owner: Option<Owner>,
    /// Create no files, and print the permissions to add to your own NATS server
    #[arg(long, conflicts_with_all = ["hosts", "port", "websocket_port", "owner"])]
    existing_nats: bool,
    /// With --existing-nats: site to print permissions for (repeatable) [default: the cluster's name]
    #[arg(long = "site", value_name = "NAME", requires = "existing_nats")]
    sites: Vec<SiteName>,
    /// With --existing-nats: print only the permissions of the person or program with this name
    #[arg(
        long,
        value_name = "NAME",
        requires = "existing_nats",
        conflicts_with = "sites"
    )]
    operator: Option<CredentialName>,
    #[command(flatten)]
    rights: RightsFlags,
    #[command(flatten)]
    directory: DeploymentFlag,
}

/// The value of `--owner`.
#[derive(Clone, Copy)]
struct Owner {
    user: u32,
    group: u32,
}

fn parse_owner(text: &str) -> std::result::Result<Owner, &'static str> {
    const FIX: &str = "write it as in 1000:1000";

    let (user, group) = text.split_once(':').ok_or(FIX)?;
    Ok(Owner {
        user: user.parse().map_err(|_| FIX)?,
        group: group.parse().map_err(|_| FIX)?,
    })
}

pub(crate) fn run(args: &Args, global: &GlobalFlags) -> Result<Status> {
    let user = args.rights.to_user(args.operator.as_ref())?;
    if let Some(user) = user.or_else(|| args.operator.clone().map(User::admin)) {
        if global.cluster.name().is_some() {
            return Err(Error::bad_input(
                "--cluster is for a cluster's agent; to limit a person, use --clusters",
            ));
        }
        display::note(&format!("{}: {}", user.name, describe_rights(&user)));
        print_user_permissions(&user, global.output);
        return Ok(Status::Success);
    }
    if args.existing_nats {
        print_permissions(args, global);
        return Ok(Status::Success);
    }

    let mut deployment = Deployment::init(&args.directory.deployment, &args.hosts, args.port)?;
    if let Some(port) = args.websocket_port {
        deployment.add_websocket_listener(port)?;
        display::note(&format!(
            "NATS listens for WebSockets on port {port} from its next start. For a site that needs \
             that, pass --transport websocket to `muster enroll`."
        ));
    }
    for party in initial_parties() {
        enroll_once(&mut deployment, vec![party])?;
    }
    let cluster = global.cluster.name();
    if let Some(cluster) = &cluster {
        enroll_once(&mut deployment, agent_parties(cluster))?;
    }
    if let Some(owner) = args.owner {
        chown_recursively(&deployment.path(""), owner)?;
    }

    print_next_steps(&deployment, cluster.as_ref(), global.output);
    Ok(Status::Success)
}

/// Returns the parties that every deployment has.
fn initial_parties() -> [Party; 3] {
    let name = |word: &str| word.parse::<CredentialName>().expect("it is a plain word");
    [
        Party::Coordinator,
        Party::Operator(name("operator")),
        Party::Subscriber(name("subscriber")),
    ]
}

/// Returns the parties of an agent that serves a cluster and the site of the same name.
fn agent_parties(cluster: &ClusterName) -> Vec<Party> {
    vec![Party::Cluster(cluster.clone()), Party::Site(cluster.into())]
}

/// Issues a credential, unless these parties have ever had one.
fn enroll_once(deployment: &mut Deployment, parties: Vec<Party>) -> Result<()> {
    let issued = deployment.issued();
    if !issued.iter().any(|earlier| earlier.parties == parties) {
        deployment.enroll(parties, None, Vec::new(), None)?;
    }
    Ok(())
}

/// Changes the owner of a file or a directory tree. It follows no symbolic link.
fn chown_recursively(path: &Path, owner: Owner) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        for entry in path.read_dir().map_err(with_file(path))?.flatten() {
            chown_recursively(&entry.path(), owner)?;
        }
    }
    std::os::unix::fs::lchown(path, Some(owner.user), Some(owner.group)).map_err(with_file(path))
}

fn print_next_steps(deployment: &Deployment, cluster: Option<&ClusterName>, format: Format) {
    let path = |name: &str| deployment.path(name).to_string_lossy().into_owned();
    let url = deployment.url();
    let nats = path("nats/nats.conf");
    let coordinator = path("coordinator/coordinator.creds");
    let operator = path("users/operator.creds");

    if format != Format::Table {
        let paths = json!({
            "url": url,
            "nats": nats,
            "coordinator": coordinator,
            "operator": operator,
        });
        return display::document(format, &paths);
    }

    display::note(&format!(
        "The deployment for {url} is ready. Keep {} secret: it can issue credentials.\n\
         Next, start each server in its own terminal, and then save a context for your commands:",
        path("authority")
    ));
    display::result(&format!("nats-server --config {}", quote(&nats)));
    display::result(&start_command("coordinator", &coordinator));
    if let Some(cluster) = cluster {
        let name = credential_name(&agent_parties(cluster));
        let agent = path(&format!("agents/{name}.creds"));
        display::result(&start_command("agent", &agent));
    }
    let context = cluster.cloned().unwrap_or_default();
    display::result(&context_add_command(&context, &operator, cluster));

    if cluster.is_none() {
        display::note(
            "Each cluster also needs an agent. Issue its credentials with \
             `muster enroll --cluster NAME`.",
        );
    }
}

fn print_permissions(args: &Args, global: &GlobalFlags) {
    let cluster = global.cluster.name().unwrap_or_default();
    let mut parties = Vec::from(initial_parties());
    parties.push(Party::Cluster(cluster.clone()));
    parties.push(Party::Nodes(cluster.clone()));
    if args.sites.is_empty() {
        parties.push(Party::Site(SiteName::from(&cluster)));
    }
    parties.extend(args.sites.iter().cloned().map(Party::Site));

    let domain = global.nats.js_domain.as_deref();
    let mut permissions = Map::new();
    for party in parties {
        let party = [party];
        permissions.insert(credential_name(&party), permissions_config(&party, domain));
    }

    if global.output != Format::Table {
        return display::document(global.output, &permissions);
    }
    display::result(
        "# Include this in nats-server's configuration, and give each user one of these variables,\n\
         # as in {user: …, permissions: $muster-operator}. Delete those that no user has, or it won't start.\n\
         # The account needs JetStream, and the server should have TLS and sync_interval: always.\n\
         # For each person, add the output of `muster init --existing-nats --operator NAME --role ROLE`.",
    );
    for (name, granted) in permissions {
        display::result(&format!("muster-{name}: {granted:#}"));
    }
}

fn print_user_permissions(user: &User, format: Format) {
    // A variable of nats-server's configuration can't have a dot in its name.
    let name = format!("user-{}", user.name.replace('.', "-"));
    let granted = user_permissions_config(user);
    let prefix = user.subject_prefix();

    if format != Format::Table {
        return display::document(format, &json!({name: granted}));
    }
    display::result(&format!(
        "# {}: {}. Put the user in the coordinator's account, as in\n\
         # {{user: …, permissions: $muster-{name}}}, and have them run muster with\n\
         # --subject-prefix {}\n\
         muster-{name}: {granted:#}",
        user.name,
        describe_rights(user),
        quote(&prefix),
    ));
}
