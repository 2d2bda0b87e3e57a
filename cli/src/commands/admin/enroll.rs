//! `muster enroll`: issues a credential, or an installer for each site of an inventory.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ipnet::IpNet;
use jiff::Timestamp;
use muster_broker::{Deployment, Issued, Transport};
use muster_messages::job::Host;
use muster_messages::permission::Party;
use muster_messages::value::{Address, Ip, MirrorUrl, SiteName};
use serde::Serialize;

use super::credential_list::list_credentials;
use super::flags::{DeploymentFlag, PartyFlags};
use super::identity::Identities;
use super::installer::Installer;
use super::next_steps::{context_add_command, start_command};
use super::rights::{self, Rights, RightsFlags};
use super::site_details::{HostsBySite, SiteDetailFlags};
use crate::display::{self, Format};
use crate::error::{Error, Result, Status};
use crate::flags::{GlobalFlags, InventoryFlags, PRIVATE_RANGES, parse_range};

#[derive(clap::Args)]
#[command(mut_arg("inventory", |flag| flag.conflicts_with_all(["PartyFlags", "RightsFlags", "out"])))]
pub(crate) struct Args {
    #[command(flatten)]
    parties: PartyFlags,
    #[command(flatten)]
    rights: RightsFlags,
    /// IP range that the site's agent may connect to (repeatable) [default: the subnets of its hosts in the inventory, or else its earlier ranges, or else all private ranges]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = parse_range, conflicts_with_all = ["coordinator", "operator", "subscriber"])]
    allow: Vec<IpNet>,
    /// Number of days until the credentials expire [default: 730, or 365 for a person]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=7300))]
    days: Option<u16>,
    /// How the holder connects to NATS: tls or websocket [default: as with its earlier credentials, or else tls]
    #[arg(long, value_name = "KIND")]
    transport: Option<TransportFlag>,
    /// File to write the credentials to [default: a file in the deployment]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// List the credentials that have been issued, and issue none
    #[arg(long, conflicts_with_all = ["PartyFlags", "RightsFlags", "allow", "days", "transport", "out", "inventory", "time_zone", "window"])]
    list: bool,
    /// With --inventory: the muster binary to put in the installers [default: this one]
    #[arg(long, value_name = "FILE", requires = "inventory")]
    binary: Option<PathBuf>,
    /// With --inventory: URL from which sites can download that binary. Each site then also gets cloud-init user-data
    #[arg(long, value_name = "URL", requires = "inventory")]
    binary_url: Option<MirrorUrl>,
    /// With --inventory: SSH private key for the agents to log in to hosts with. It must have no passphrase
    #[arg(long, value_name = "FILE", requires = "inventory")]
    identity: Option<PathBuf>,
    /// With --inventory: give each site an SSH key of its own, so that a stolen machine opens only that site's hosts
    #[arg(long, requires = "inventory", conflicts_with = "identity")]
    generate_identity: bool,
    #[command(flatten)]
    details: SiteDetailFlags,
    #[command(flatten)]
    inventory: InventoryFlags,
    #[command(flatten)]
    directory: DeploymentFlag,
}

/// The value of `--transport`.
#[derive(Clone, Copy, clap::ValueEnum)]
enum TransportFlag {
    Tls,
    Websocket,
}

impl From<TransportFlag> for Transport {
    fn from(flag: TransportFlag) -> Self {
        match flag {
            TransportFlag::Tls => Self::Tls,
            TransportFlag::Websocket => Self::WebSocket,
        }
    }
}

pub(crate) async fn run(args: &Args, global: &GlobalFlags) -> Result<Status> {
    let mut deployment = Deployment::open(&args.directory.deployment)?;
    if let Some(transport) = args.transport {
        deployment.use_transport(transport.into())?;
    }

    if args.list {
        list_credentials(&deployment, global.output);
    } else if args.inventory.files.is_given() {
        write_installers(&mut deployment, args, global).await?;
    } else {
        issue_credential(&mut deployment, args, global).await?;
    }
    Ok(Status::Success)
}

async fn issue_credential(
    deployment: &mut Deployment,
    args: &Args,
    global: &GlobalFlags,
) -> Result<()> {
    let named = args.parties.sites().iter();
    let sites: HostsBySite = named.map(|site| (site.clone(), Vec::new())).collect();
    if sites.is_empty() && !args.allow.is_empty() {
        return Err(Error::bad_input(
            "--allow is only for a site; add --site or --inventory",
        ));
    }
    if sites.is_empty() && !args.details.schedule.is_empty() {
        return Err(Error::bad_input(
            "--time-zone and --window are only for a site; add --site or --inventory",
        ));
    }

    let parties = args.parties.to_parties(global.cluster.name())?;
    let allow = args.allow.iter().map(ToString::to_string).collect();
    let out = args.out.as_deref();
    let (file, expires) = match args.rights.to_user(args.parties.operator())? {
        Some(user) => deployment.enroll_user(&user, args.days, out)?,
        None => deployment.enroll(parties.clone(), args.days, allow, out)?,
    };
    args.details.record(&sites, deployment, global).await?;

    let user = deployment.issued().last().and_then(Issued::verified_user);
    if let Some(user) = &user {
        for warning in rights::warnings(user, deployment.issued()) {
            display::note(&warning);
        }
    }

    let file = file.to_string_lossy();
    match global.output {
        Format::Table => {
            let command = match &parties[..] {
                [Party::Operator(name) | Party::Subscriber(name)] => {
                    context_add_command(name, &file, None)
                }
                [Party::Coordinator] => start_command("coordinator", &file),
                _ if parties.iter().any(|party| party.role().is_some()) => {
                    start_command("supervise agent", &file)
                }
                _ => start_command("agent", &file),
            };
            display::result(&file);
            if let Some(user) = &user {
                display::note(&format!("{}: {}", user.name, rights::describe_rights(user)));
            }
            display::note(&format!(
                "These credentials expire at {expires:.0}. Earlier ones stay valid until you revoke \
                 them.\nCopy the file to the machine that needs it, and run there:\n  {command}"
            ));
        }
        format => {
            let issued = NewCredential {
                file: &file,
                expires,
                rights: user.as_ref().map(Rights::from),
            };
            display::document(format, &issued);
        }
    }
    Ok(())
}

/// The result of `muster enroll -o json`.
#[derive(Serialize)]
struct NewCredential<'a> {
    file: &'a str,
    expires: Timestamp,
    #[serde(flatten)]
    rights: Option<Rights>,
}

/// One line of the result of `muster enroll -i`.
#[derive(Serialize)]
struct EnrolledSite {
    site: SiteName,
    allow: Vec<String>,
    #[serde(rename = "folder")]
    directory: String,
}

async fn write_installers(
    deployment: &mut Deployment,
    args: &Args,
    global: &GlobalFlags,
) -> Result<()> {
    let hosts = hosts_by_site(args, global)?;
    let sites: Vec<_> = hosts
        .iter()
        .map(|(site, hosts)| (site.clone(), allowed_ranges(&args.allow, hosts)))
        .collect();
    let binary = match &args.binary {
        Some(path) => path.clone(),
        None => own_binary()?,
    };
    let url = args.binary_url.clone();
    let identities = Identities::new(args.identity.as_deref(), args.generate_identity)?;
    let public_keys = identities.public_keys(deployment);
    let installer = Installer::new(deployment, &binary, url, identities)?;

    let credentials = deployment.enroll_sites(sites.clone(), args.days)?;
    let mut enrolled = Vec::new();
    for ((site, allow), credential) in sites.into_iter().zip(credentials) {
        let directory = installer.write(deployment, &site, &credential)?;
        enrolled.push(EnrolledSite {
            site,
            allow,
            directory: directory.display().to_string(),
        });
    }

    args.details.record(&hosts, deployment, global).await?;

    let header = ["SITE", "ALLOWED", "DIRECTORY"];
    display::list(global.output, &enrolled, header, |row| {
        [
            row.site.to_string(),
            row.allow.join(","),
            row.directory.clone(),
        ]
    });
    display::note(
        "Next, copy each directory to a machine in its site, and run `sh install.sh` there as \
         root.",
    );
    if let Some(files) = public_keys {
        display::note(&format!(
            "Before that, add {files}, to authorized_keys on that site's hosts. An installer \
             replaces the SSH key that its machine has."
        ));
    }
    Ok(())
}

/// Returns each selected site of the inventory, with its hosts.
fn hosts_by_site(args: &Args, global: &GlobalFlags) -> Result<HostsBySite> {
    let default_site = SiteName::from(&global.cluster.name().unwrap_or_default());

    let mut sites = HostsBySite::new();
    for host in args.inventory.hosts_of_selected_sites()? {
        let site = host.settings.reach.site.as_ref().unwrap_or(&default_site);
        sites.entry(site.clone()).or_default().push(host);
    }
    Ok(sites)
}

/// Returns the address ranges that a site may connect to: those `given`, or else its hosts'.
fn allowed_ranges(given: &[IpNet], hosts: &[Host]) -> Vec<String> {
    let mut ranges: BTreeSet<_> = given.iter().map(ToString::to_string).collect();
    if ranges.is_empty() {
        ranges.extend(hosts.iter().flat_map(|host| ranges_around(&host.address)));
    }
    ranges.into_iter().collect()
}

/// Returns the ranges that a site needs in order to reach a host, and its likely neighbors.
fn ranges_around(address: &Address) -> Vec<String> {
    // A name can be looked up only from within the site.
    let Ok(Ip(ip)) = address.parse() else {
        return PRIVATE_RANGES.map(str::to_owned).into();
    };

    let is_private = PRIVATE_RANGES
        .into_iter()
        .flat_map(parse_range)
        .any(|range| range.contains(&ip));
    let subnet_length = if ip.is_ipv4() { 24 } else { 64 };
    let range = match IpNet::new(ip, subnet_length) {
        Ok(subnet) if is_private => subnet.trunc(),
        _ => IpNet::from(ip),
    };
    vec![range.to_string()]
}

fn own_binary() -> Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        return Err(Error::bad_input(
            "the installers need a Linux build of muster, and this is not one; pass it with \
             --binary",
        ));
    }

    std::env::current_exe().map_err(|error| {
        Error::bad_input(format!(
            "could not find the muster binary ({error}); pass it with --binary"
        ))
    })
}
