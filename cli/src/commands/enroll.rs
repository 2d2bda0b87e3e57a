//! `muster enroll` and `muster revoke`.

use std::path::PathBuf;

use ipnet::IpNet;
use jiff::Timestamp;
use muster_messages::permission::Party;
use muster_messages::value::{CredentialName, SiteName};
use serde_json::json;

use crate::deployment::{Deployment, Issued, name_of};
use crate::display;
use crate::error::{Error, Result, Status};
use crate::flags::{Common, Format, range};

#[derive(clap::Args)]
pub(super) struct FolderFlag {
    /// The folder with the deployment's keys
    #[arg(long, env = "MUSTER_DEPLOYMENT", value_name = "FOLDER", default_value = "deployment")]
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
        let person = self.operator.clone().map(Party::Operator).or(self.subscriber.clone().map(Party::Subscriber));
        let first = match (self.coordinator.then_some(Party::Coordinator).or(person), common.cluster()) {
            (Some(party), Some(_)) => {
                return Err(Error::bad_input(format!("{party} is for every cluster; leave out --cluster")));
            }
            (None, cluster) if self.nodes => Some(Party::Nodes(cluster.unwrap_or_default())),
            (other, cluster) => other.or(cluster.map(Party::Cluster)),
        };
        let parties: std::collections::BTreeSet<_> =
            first.into_iter().chain(self.sites.iter().cloned().map(Party::Site)).collect();
        if parties.is_empty() {
            return Err(Error::bad_input(
                "say for whom, with --cluster, --site, --nodes, --coordinator, --operator or --subscriber",
            ));
        }
        Ok(parties.into_iter().collect())
    }
}

#[derive(clap::Args)]
pub(crate) struct EnrollArgs {
    #[command(flatten)]
    whom: Whom,
    /// An address range that the site may connect to; may be repeated [default: as before, else the private ones]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = range, requires = "sites")]
    allow: Vec<IpNet>,
    /// How long it lasts [default: 730; for a person, 365]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=7300))]
    days: Option<u16>,
    /// Where the file goes [default: in the deployment's folder]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// List all credentials, and make none
    #[arg(long, conflicts_with_all = ["Whom", "allow", "days", "out"])]
    list: bool,
    #[command(flatten)]
    folder: FolderFlag,
}

pub(super) fn enroll(args: &EnrollArgs, common: &Common) -> Result<Status> {
    let mut deployment = Deployment::open(&args.folder.deployment)?;
    if args.list {
        list(&deployment.authority.issued, common.output);
        return Ok(Status::Success);
    }
    let (parties, allow) = (args.whom.parties(common)?, args.allow.iter().map(ToString::to_string).collect());
    let (file, expires) = deployment.enroll(parties, args.days, allow, args.out.as_deref())?;
    match common.output {
        Format::Table => {
            display::note(&format!("these credentials expire at {expires}; any earlier ones still work"));
            display::result(&file.to_string_lossy());
        }
        format => display::document(format, &json!({"file": file.to_string_lossy(), "expires": expires})),
    }
    Ok(Status::Success)
}

fn list(issued: &[Issued], format: Format) {
    let row = |Issued { parties, issued, expires, revoked, .. }: &Issued| {
        let state = if *revoked {
            "revoked"
        } else if *expires < Timestamp::now() {
            "expired"
        } else {
            "valid"
        };
        json!({"for": name_of(parties), "issued": issued, "expires": expires, "state": state})
    };
    display::list(format, &issued.iter().map(row).collect::<Vec<_>>(), ["FOR", "ISSUED", "EXPIRES", "STATE"], |row| {
        ["for", "issued", "expires", "state"].map(|field| row[field].as_str().unwrap_or_default().to_owned())
    });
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
    let (mut deployment, parties) = (Deployment::open(&args.folder.deployment)?, args.whom.parties(common)?);
    let revoked = deployment.authority.revoke(&parties, args.keep_latest)?;
    deployment.save()?;
    // The user's own credentials play no part, and may be the very ones that have expired.
    deployment.push(common.endpoint().ok().flatten()).await.inspect_err(|_| {
        display::note(
            "the revocation is recorded, but NATS does not know of it yet; run this again, with --nats if need be",
        );
    })?;
    match common.output {
        Format::Table => {
            display::result(&format!("revoked {} of {}", display::count(revoked, "credential"), name_of(&parties)))
        }
        format => display::document(format, &json!({"revoked": revoked})),
    }
    Ok(Status::Success)
}
