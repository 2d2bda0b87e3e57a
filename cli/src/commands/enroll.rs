//! `muster enroll` and `muster revoke`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ipnet::IpNet;
use jiff::Timestamp;
use muster_messages::permission::Party;
use muster_messages::value::{Address, CredentialName, Ip, MirrorUrl, SiteName};
use serde_json::json;

use super::serve::PRIVATE_RANGES;
use crate::deployment::{Deployment, Installer, Issued, name_of};
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, InventoryFlags, range};

#[derive(clap::Args)]
pub(super) struct FolderFlag {
    /// The folder with the deployment's keys
    #[arg(
        long,
        env = "MUSTER_DEPLOYMENT",
        value_name = "FOLDER",
        default_value = "deployment"
    )]
    pub(super) deployment: PathBuf,
}

/// With --cluster alone, that cluster's agents.
#[derive(clap::Args)]
struct Whom {
    /// A site's agents; may be repeated. With --cluster, agents that have both roles
    #[arg(long = "site", value_name = "NAME")]
    sites: Vec<SiteName>,
    /// All node agents of --cluster
    #[arg(long)]
    nodes: bool,
    /// The coordinators, with a signing key of their own
    #[arg(long, conflicts_with_all = ["sites", "nodes", "operator", "subscriber"])]
    coordinator: bool,
    /// Someone who submits and steers jobs
    #[arg(long, value_name = "NAME", conflicts_with_all = ["sites", "nodes", "subscriber"])]
    operator: Option<CredentialName>,
    /// Someone who only reads
    #[arg(long, value_name = "NAME", conflicts_with_all = ["sites", "nodes"])]
    subscriber: Option<CredentialName>,
}

impl Whom {
    fn parties(&self, common: &Common) -> Result<Vec<Party>> {
        let person = self
            .operator
            .clone()
            .map(Party::Operator)
            .or(self.subscriber.clone().map(Party::Subscriber));
        let first = match (
            self.coordinator.then_some(Party::Coordinator).or(person),
            common.cluster(),
        ) {
            (Some(party), Some(_)) => {
                return Err(Error::bad_input(format!(
                    "{party} is for every cluster; leave out --cluster"
                )));
            }
            (None, cluster) if self.nodes => Some(Party::Nodes(cluster.unwrap_or_default())),
            (other, cluster) => other.or(cluster.map(Party::Cluster)),
        };
        let parties: BTreeSet<_> = first
            .into_iter()
            .chain(self.sites.iter().cloned().map(Party::Site))
            .collect();
        if parties.is_empty() {
            return Err(Error::bad_input(
                "say for whom, with --cluster, --site, --nodes, --coordinator, --operator or --subscriber",
            ));
        }
        Ok(parties.into_iter().collect())
    }
}

#[derive(clap::Args)]
#[command(mut_arg("inventory", |flag| flag.conflicts_with_all(["Whom", "out"])))]
pub(crate) struct EnrollArgs {
    #[command(flatten)]
    whom: Whom,
    /// An address range that the site may connect to; may be repeated [default: around its hosts in the inventory, else as before, else the private ones]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = range, conflicts_with_all = ["coordinator", "operator", "subscriber"])]
    allow: Vec<IpNet>,
    /// How long it lasts [default: 730; for a person, 365]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=7300))]
    days: Option<u16>,
    /// Where the file goes [default: in the deployment's folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// List all credentials, and make none
    #[arg(long, conflicts_with_all = ["Whom", "allow", "days", "out", "inventory"])]
    list: bool,
    /// For installers: the muster program for the sites' machines [default: this one]
    #[arg(long, value_name = "FILE", requires = "inventory")]
    binary: Option<PathBuf>,
    /// Where they can download that program. With it, each site also gets user-data for cloud-init
    #[arg(long, value_name = "URL", requires = "inventory")]
    binary_url: Option<MirrorUrl>,
    /// For installers: an SSH key for the agents, with no passphrase
    #[arg(long, value_name = "FILE", requires = "inventory")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    inventory: InventoryFlags,
    #[command(flatten)]
    folder: FolderFlag,
}

pub(super) fn enroll(args: &EnrollArgs, common: &Common) -> Result<Status> {
    let mut deployment = Deployment::open(&args.folder.deployment)?;
    if args.list {
        list(&deployment.authority.issued, common.output);
        return Ok(Status::Success);
    }
    if args.inventory.inventory.is_some() {
        return equip(&mut deployment, args, common);
    }
    if !args.allow.is_empty() && args.whom.sites.is_empty() {
        return Err(Error::bad_input("--allow is for a site; give --site or -i"));
    }
    let (parties, allow) = (
        args.whom.parties(common)?,
        args.allow.iter().map(ToString::to_string).collect(),
    );
    let (file, expires) = deployment.enroll(parties, args.days, allow, args.out.as_deref())?;
    match common.output {
        Format::Table => {
            display::note(&format!(
                "these credentials expire at {expires}; any earlier ones still work"
            ));
            display::result(&file.to_string_lossy());
        }
        format => display::document(
            format,
            &json!({"file": file.to_string_lossy(), "expires": expires}),
        ),
    }
    Ok(Status::Success)
}

fn equip(deployment: &mut Deployment, args: &EnrollArgs, common: &Common) -> Result<Status> {
    let (mut sites, default) = (
        BTreeMap::<SiteName, BTreeSet<String>>::new(),
        SiteName::from(&common.cluster().unwrap_or_default()),
    );
    for host in args.inventory.whole_sites()? {
        let ranges = if args.allow.is_empty() {
            around(&host.address)
        } else {
            args.allow.iter().map(ToString::to_string).collect()
        };
        sites
            .entry(host.settings.reach.site.unwrap_or_else(|| default.clone()))
            .or_default()
            .extend(ranges);
    }
    let sites: Vec<_> = sites
        .into_iter()
        .map(|(site, ranges)| (site, ranges.into_iter().collect::<Vec<_>>()))
        .collect();
    let own = || {
        if !cfg!(target_os = "linux") {
            return Err(Error::bad_input(
                "the sites run Linux, and this program is not for it; give --binary",
            ));
        }
        std::env::current_exe().map_err(|error| {
            Error::bad_input(format!(
                "could not find this program ({error}); give --binary"
            ))
        })
    };
    let installer = Installer::new(
        deployment,
        &args.binary.clone().map_or_else(own, Ok)?,
        args.binary_url.clone(),
        args.identity.as_deref(),
    )?;
    let folders = deployment.equip(sites.clone(), args.days, &installer)?;

    let rows: Vec<_> = sites
        .iter()
        .zip(folders)
        .map(|((site, allow), folder)| Equipped {
            site,
            allow,
            folder: folder.display().to_string(),
        })
        .collect();
    display::list(common.output, &rows, ["SITE", "ALLOWED", "FOLDER"], |row| {
        [
            row.site.to_string(),
            row.allow.join(","),
            row.folder.clone(),
        ]
    });
    display::note(
        "copy each folder to a machine in its site, and run `sh install.sh` there as root",
    );
    Ok(Status::Success)
}

#[derive(serde::Serialize)]
struct Equipped<'a> {
    site: &'a SiteName,
    allow: &'a [String],
    folder: String,
}

/// A private network's other addresses are likely the site's too. A name can't be looked up from here.
fn around(address: &Address) -> Vec<String> {
    let Ok(Ip(ip)) = address.parse() else {
        return PRIVATE_RANGES.map(str::to_owned).into();
    };
    let is_private = PRIVATE_RANGES
        .iter()
        .flat_map(|text| range(text))
        .any(|range| range.contains(&ip));
    let network = IpNet::new(ip, if ip.is_ipv4() { 24 } else { 64 })
        .ok()
        .filter(|_| is_private);
    vec![network.unwrap_or(ip.into()).trunc().to_string()]
}

fn list(issued: &[Issued], format: Format) {
    let row = |Issued {
                   parties,
                   issued,
                   expires,
                   revoked,
                   ..
               }: &Issued| {
        let state = if *revoked {
            "revoked"
        } else if *expires < Timestamp::now() {
            "expired"
        } else {
            "valid"
        };
        json!({"for": name_of(parties), "issued": issued, "expires": expires, "state": state})
    };
    display::list(
        format,
        &issued.iter().map(row).collect::<Vec<_>>(),
        ["FOR", "ISSUED", "EXPIRES", "STATE"],
        |row| {
            ["for", "issued", "expires", "state"]
                .map(|field| row[field].as_str().unwrap_or_default().to_owned())
        },
    );
}

#[derive(clap::Args)]
pub(crate) struct RevokeArgs {
    #[command(flatten)]
    whom: Whom,
    /// Keep the latest credentials, which have replaced the others
    #[arg(long)]
    keep_latest: bool,
    #[command(flatten)]
    folder: FolderFlag,
}

pub(super) async fn revoke(args: &RevokeArgs, common: &Common) -> Result<Status> {
    let (mut deployment, parties) = (
        Deployment::open(&args.folder.deployment)?,
        args.whom.parties(common)?,
    );
    let revoked = deployment.authority.revoke(&parties, args.keep_latest)?;
    deployment.save()?;
    // The user's own credentials play no part, and may be the very ones that have expired.
    deployment.push(common.endpoint().ok().flatten()).await.inspect_err(|_| {
        display::note(
            "the revocation is recorded, but NATS does not know of it yet; run this again, with --nats if need be",
        );
    })?;
    match common.output {
        Format::Table => display::result(&format!(
            "revoked {} of {}",
            display::count(revoked, "credential"),
            name_of(&parties)
        )),
        format => display::document(format, &json!({"revoked": revoked})),
    }
    Ok(Status::Success)
}
